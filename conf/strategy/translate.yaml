defaults: [base, _self_]
_target_: polyroute.generation.strategies.Instructed
name: translate
# Under a bare "Translation:", small models often copy the question.
instruction: >-
  Reply in English, in three parts. Under the heading "English translation:", write out the whole question<if
  options> and every option</if> in English, without answering it.<if passage> Do not translate the
  passage.</if> Under the heading "Reasoning:", think step by step. Only then give the answer.
