# The reference for every language file. Only `name` is required.
name: English
resource: high            # high, mid, low or unknown
# decimal: "."            # the decimal mark, where CLDR lacks the language or is not to be followed
spacy: en_core_web_sm     # spaCy's pipeline, where one exists
stanza: en                # Stanza's code, where it has a tagger and a parser
letters: []               # local option labels: one string per series, with spaces if a label is longer
# Number words, besides those that CLDR has.
numerals: [zero, one, two, three, four, five, six, seven, eight, nine, ten, eleven, twelve]
multipliers: {hundred: 100, lakh: 100000, lakhs: 100000, crore: 10000000, crores: 10000000, bn: 1000000000}
negatives: [negative]
articles: [a, an, the]    # ignored when spans are compared; a final - marks one that attaches to its word

# Phrases match without regard to case, and a final * allows any ending.
# Words that announce an answer.
cues: [answer, final result, correct option, correct choice, best option, best choice, i choose, i pick, i select]
# Labels that open a further question, besides the one under `prompts`.
questions: [q, problem, next question, user, human]
# Words that may stand between a cue and its answer.
links: [is, are, was, be, would, should, must, will, then, thus, therefore, here, the, option, choice, letter,
  most likely, likely, probably, actually, clearly, approximately, about, to this question, to the question]
# Words after which "A", "I" or a local label is an option, and not a word itself.
after_letters: [is, because, since, as, and, seems, fits]
# Words of a sentence that gives a verdict.
verdicts: [therefore, thus, hence, so, in conclusion, correct, best, most, more likely, more plausible, choose,
  "it's", it is, go with]
# Words of a sentence that rejects an option.
negations: [not, "isn't", "doesn't", incorrect, wrong, less, unlikely, eliminate*, ruled out, rule out, neither]
# Words that open a new clause.
conjunctions: [but, while, whereas, because, since, although]
# Phrases of a reply that gives up.
refusals: [cannot solve, "can't solve", cannot answer, "can't answer", cannot determine, "can't determine",
  cannot be determined, cannot be solved, cannot be answered, cannot tell, "can't tell", cannot calculate,
  cannot provide, unable to, not enough information, insufficient information, more information,
  additional information, impossible to, not possible to, "don't know", do not know, no way to, no solution,
  "don't have enough", do not have enough, please provide, none of the options,
  it depends, equally plausible, equally likely, both options are]
hedges: [maybe, perhaps, probably, possibly, might, assum*, unclear, not sure, ambiguous, approximately, seems,
  however, not specified, guess, alternatively]
corrections: [wait, actually, correction, mistake, on second thought, i meant, sorry, apolog*, let me re*]
# Words that deny what follows them, words that deny what they follow, and words past which neither reaches.
denials: [not, "isn't", "wasn't", "aren't", "weren't", "can't be", cannot be, never, neither, nor, rather than,
  instead of, unlike, rule out, ruling out, eliminate, eliminating, exclude, whether, confused with, mistaken for,
  anyone but, anything but, other than, except, many think, some think, many believe, mistakenly]
denials_after: [is not, "isn't", was not, "wasn't", did not, "didn't", does not, "doesn't", is wrong, is incorrect,
  is false, is too, is ruled out, can be ruled out, can be eliminated, cannot be, "can't be"]
denial_ends: [only, just, until, till, before, far, long, less, more, rather, instead, leaves, leaving, so, "it's", surprisingly]
# Words that make the name after them a mere point of reference. `asides_after` lists those that follow it.
asides: [contemporary of, contemporaries of, rival of, friend of, admirer of, imitator of, similar to, reminiscent of,
  style of, wrongly attributed to, falsely attributed to, misattributed to, as opposed to]
asides_after: ["'s contemporary", "'s rival", "'s friend", "'s admirer"]
# Words that join the items of a list or the parts of a number, and words that join alternatives.
ands: [and, plus]
ors: [or]
# Words before the lesser side of a comparison. `thans_after` lists those that follow it.
thans: [than]
# What adds a part of one to the number before it.
fractions: {and a half: 0.5, and one half: 0.5, and one-half: 0.5, and a quarter: 0.25, and three quarters: 0.75,
  and three-quarters: 0.75, and one quarter: 0.25, and a third: 0.333333333333, and one third: 0.333333333333,
  and two thirds: 0.666666666667}
# Words that make the next number a bound, and no value. `bounds_after` lists those that follow it.
bounds: [more than, less than, fewer than, greater than, over, between]
# Phrases that leave the number beside them open.
unknowns: [is unknown, is not known, is uncertain]
# Labels of a judge's mark.
scores: [score, rating, grade, mark]

prompts:
  # The Native strategy's instruction, and Strategic Chain-of-Thought's.
  native: >-
    Answer the following question in English, in two parts. First write "Reasoning:" and think step by step. Only
    then give the answer.
  scot: >-
    Answer the following question in English, in three parts. First write "Strategy:" and state the most effective
    strategy for solving it. Then write "Reasoning:" and apply it step by step. Only then give the answer.
  # The Direct strategy's whole instruction. Optional, like `short`, `math` and `open`: English stands in.
  direct: >-
    Answer the following question. Give only the answer, with nothing before or after it. If there are options,
    give only the letter of the correct one.
  # How the reply must end, per task. The word before the colon must be among the cues.
  choice: 'End with a line of the form "Answer: X", where X is the letter of the correct option.'
  number: 'End with a line of the form "Answer: X", where X is a number.'
  span: >-
    End with a line of the form "Answer: X", where X is the shortest phrase that answers the question, copied
    exactly from the original passage, in the passage's own language.
  short: 'End with a line of the form "Answer: X", where X is the answer alone, in as few words as possible.'
  math: 'End with a line of the form "Answer: \boxed{X}", where X is the result in LaTeX.'
  # Keep the tags as they are. <language> stands for the English name of the question's language.
  open: >-
    End with your complete reply to the person who asked, written in <language>, between <answer> and </answer>.
    They will see nothing else.
  # Labels.
  question: Question
  context: Passage
  # XCOPA's two questions.
  cause: What was the cause?
  effect: What happened as a result?

# How the reply must end for the tasks of your plugins, by task name.
plugin_lines: {}
