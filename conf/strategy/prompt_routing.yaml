defaults: [translate, _self_]
_target_: polyroute.generation.strategies.PromptRouting
name: prompt_routing
decision: >-
  Do not answer the following question yet. Decide whether you would answer it more accurately in its own
  language, or after translating it into English. Reply with one word: NATIVE or TRANSLATE.
