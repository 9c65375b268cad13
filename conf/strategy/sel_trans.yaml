defaults: [base, _self_]
_target_: polyroute.generation.strategies.Instructed
name: sel_trans
instruction: >-
  Reply in English, in two parts, without translating the question. First write "Reasoning:" and think step by
  step. Only then give the answer.
