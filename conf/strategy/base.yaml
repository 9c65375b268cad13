# What every strategy takes. docs/strategies.md has examples.
name: ???
system: null              # a system prompt
wordings: {}              # your own texts for one language: +strategy.wordings.de.instruction="..."
shots: 0                  # solved examples to show first; they are then never asked or tested on
shots_path: null          # a file of them; default: the dataset's first questions
asks_english: false       # ask the benchmark's English version in place of the question
top_logprobs: 0           # likely tokens to request at each position, for each option's probability
reasoning: null           # whether your own instruction asks to reason first, for the check of replies
ask_anew: false           # ask again, with today's prompt, a route that was stored with an older one
