# What the report's names mean. The page lists the groups and terms that it uses.
Strategies:
  native: The instruction and the reasoning are in the question's language.
  translate: The model translates the question into English, then answers in English, in one call.
  sel_trans: Selective translation. The model reasons in English without translating the question first.
  scot_native: Strategic chain of thought. The model states a strategy, then applies it, in the question's language.
  scot_trans: The model states a strategy, then applies it, in English.
  prompt_routing: One call asks the model whether to translate, and a second answers as it said.
  self_translate: One call translates the question, and a second answers the translation.
  pivot: The model restates the question and reasons in a third language.
  direct: The answer alone, with the probability of each option.
  direct_reversed: The answer alone, with the options shown last first.
  direct_translate: One call translates the question, and a second gives the answer alone.
  english: The benchmark's own English version of the question. It has no translation errors, so it flatters translating.
  pretranslated: Your own English translation of the question.
  as_is: The application's own messages and request settings, unchanged.
  judge: One more call, only where other routes' answers differ, that picks among them. Its cost includes theirs.
Policies:
  verify: Asks every route, and takes the answer that it trusts most.
  cascade: Asks the most promising route, and one more when in doubt. cascade@1.3 may make 1.3 calls per question on average.
  vote: Asks routes one by one until their agreement leaves little doubt.
  upfront: Picks one route from the question alone, before any call.
  pair: The paper's router. It asks two routes, and learns which is right where only one is.
  economy: >-
    Asks cheap routes first, and an expensive one only where it is worth its price. economy@1pt is the cheapest
    rule within 1 point of the best fixed route, and economy@50% the most accurate at half that route's cost.
    Without gold, economy@10%differ is the cheapest whose answer differs from its reference's on at most 10%.
Classifiers:
  linear: Logistic regression.
  xgb: Gradient-boosted trees (XGBoost).
  blend: Logistic regression and boosted trees together.
  mlp: A small multi-layer perceptron.
  neural: A network with one encoder for all responses, and embeddings of language and subject.
Feature groups:
  Evidence: >-
    Cheap signs that a response is right, such as whether its equations hold, whether it hedges or corrects
    itself, and how probable the model found it.
  Metadata: The language, dataset and subject.
  Question-Level: The question's punctuation and digits.
  Response Quality: Rare words, fluency and lexical diversity.
  Language ID: Whether the response is in the language that was asked for.
  Word Overlap: Words that the question, the answer and the response share.
  Named Entities: Persons, places and organisations.
  POS: Parts of speech.
  Syntax: The depth and complexity of parse trees.
  Embedding Similarity: How close the question, the answer and the response are in meaning.
Baselines and measures:
  route: A model asked by a strategy, written MODEL/STRATEGY. native@2 is a second sample of native.
  best fixed: The servable route with the highest accuracy on the questions at hand, if it is always used.
  not servable: It needs a given English version, which a new question does not have, so it is never recommended.
  best per language: For each language, the route that was best on the training questions.
  retry: An untrained rule. It takes the best route, and the next when that gives no plausible answer.
  majority: An untrained rule. It takes a plain vote of all routes, with ties to the best.
  agreement: An untrained rule. It asks two cheap routes, and the best one if their answers differ.
  student: A small local classifier that learned the labels from the log. It is a route that costs nothing.
  expensive calls: The share of questions on which a router asks its most expensive route, or its reference.
  mix: Fixed routes, mixed at random so that they cost what the router does.
  max_cost: >-
    A share of the best fixed route's cost. Served with max_cost=0.6, an economy router takes the rule that was
    most accurate on its training questions at up to 60% of that cost.
  tolerance: Served with tolerance=0, it takes the cheapest rule that lost nothing on its training questions.
  reference: The route that a router without gold learns to agree with.
  disagreement: The share of questions on which an answer differs from the reference's. It is not an error rate.
  bound: The most disagreement to expect on new questions like these, at the router's confidence, by default 95%.
  use: One job that an application gives its model, which is a prompt template with its tools and schema.
  oracle: Right whenever one of the routes is. No router can beat it.
  chance oracle: The oracle of the best route and random guessers in place of the others. Only questions with options have one.
  headroom: The oracle's lead over the best fixed route.
  within noise: >-
    The 95% interval of the difference includes zero. Intervals come from resampling the test questions, so
    they leave out how a router would vary with other training questions.
  too few to tell: Two choices differ on under 25 questions, and an exact sign test on those finds no winner.
  p holm: A p-value after Holm's correction for the other tests in its table.
  spread: The standard deviation of accuracy over seeds.
  calibration error: How far a router's confidence is from its accuracy, on average. 0 is perfect.
  fell back: >-
    Training found no gain, so an untrained rule decides in the router's place. As a column, the share of test
    questions on which it did.
  learned: The accuracy of the rule that was learned, before any fallback.
  outdated: The run's responses were replaced after it was trained, so its results no longer hold.
  unparsed: No answer could be read from the reply.
  truncated: The reply was cut off at the token limit.
  high, mid, low: A language's resource level, or roughly how much text there is to train on.
  chrF, METEOR, BLEURT: Scores of how close a translation is to the benchmark's English text.
