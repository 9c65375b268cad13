# The English texts of the first edition, by preset, for folders that hold responses to them.
# Those of other languages are under `first_prompts` in each language's file.
translate:
  instruction: >-
    First translate the following question and any options into English, between <translation> and
    </translation>. Do not translate a passage. Then answer the question, thinking step by step, in English.
sel_trans:
  instruction: Answer the following question without translating it first. Think step by step, in English.
scot_trans:
  instruction: >-
    Answer the following question in English, without translating it first. First work out the most effective
    strategy for solving it, and state that strategy. Then apply it step by step.
pivot:
  instruction: Answer the following question. Restate it in <language>, then think step by step, in <language>.
english:
  instruction: Answer the following question. Think step by step, in English.
self_translate:
  instruction: Answer the following question. Think step by step, in English.
  translation: Translate the following text into English. Give only the translation.
direct_translate:
  translation: >-
    Translate all of the following question into English, together with any options and their letters. Do not
    answer it. Give only the translation.
judge:
  instruction: >-
    The responses below give different answers to the following question. Check each, thinking briefly in
    English, and give the answer of the one that is right.
