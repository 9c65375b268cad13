# For a second pivot, give it its own name: strategy.language=de strategy.name=pivot_de
defaults: [base, _self_]
_target_: polyroute.generation.strategies.Instructed
name: pivot
language: es
instruction: >-
  Reply in <language>, in three parts. Under the heading "Translation:", write out the whole question<if
  options> and every option</if> in <language>, without answering it.<if passage> Do not translate the
  passage.</if> Under the heading "Reasoning:", think step by step, in <language>. Only then give the answer.
