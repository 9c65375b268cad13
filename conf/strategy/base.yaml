# What every strategy takes. docs/strategies.md has examples.
name: ???
system: null              # a system prompt
wordings: {}              # your own texts for one language: +strategy.wordings.de.instruction="..."
shots: 0                  # solved examples to show first; they are then never asked or tested on
shots_path: null          # a file of them; default: the dataset's first questions
asks_english: false       # ask the benchmark's English version in place of the question
top_logprobs: 0           # likely tokens to request at each position, for each option's probability
edition: null             # of the shipped wording, 1 or 2; default: the one that this folder uses, or else 2
