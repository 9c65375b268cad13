# The benchmark's own English version, asked once for all languages. Not servable.
defaults: [base, _self_]
_target_: polyroute.generation.strategies.Instructed
name: english
asks_english: true
instruction: >-
  Answer the following question in English, in two parts. First write "Reasoning:" and think step by step. Only
  then give the answer.
