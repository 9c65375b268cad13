defaults: [base, _self_]
_target_: polyroute.generation.strategies.SelfTranslate
name: self_translate
translation: >-
  Translate all of the following question into English<if passage>, together with its passage</if><if options>,
  and keep every option with its letter</if>. Do not answer it. Give only the translation.
instruction: >-
  Answer the following question in English, in two parts. First write "Reasoning:" and think step by step. Only
  then give the answer.
