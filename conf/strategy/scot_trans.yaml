defaults: [base, _self_]
_target_: polyroute.generation.strategies.Instructed
name: scot_trans
instruction: >-
  Reply in English, in three parts, without translating the question. First write "Strategy:" and state the most
  effective strategy for solving it. Then write "Reasoning:" and apply that strategy step by step. Only then
  give the answer.
