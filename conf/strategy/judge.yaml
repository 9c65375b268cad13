defaults: [base, _self_]
_target_: polyroute.generation.judge.Judge
name: judge
after: [native, translate]   # the routes whose answers it picks among; generate them first
shown_chars: 3000         # of each response, from its two ends
instruction: >-
  The responses below give different answers to the following question. Reply in English, in two parts. First
  write "Reasoning:" and check each response briefly. Only then give the answer of the one that is right.
