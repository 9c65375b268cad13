defaults: [direct, _self_]
_target_: polyroute.generation.direct.DirectTranslate
name: direct_translate
translation: >-
  Translate all of the following question into English<if options>, together with any options and their
  letters</if>. Do not answer it. Give only the translation.
