# How a table's columns map to polyroute's fields. null takes the column of the field's own name, a dotted path
# a part of a column, a list several columns, and [] none.
columns: {model: null, dataset: null, id: null, language: null, strategy: null, task: null, question: null,
  options: null, context: null, answer: null, other_answers: null, question_en: null, options_en: null,
  context_en: null, answer_en: null, subject: null, category: null, subset: null, response: null, reasoning: null,
  finish_reason: null, score: null, translation: null, calls: null, prompt_tokens: null, completion_tokens: null,
  latency: null, cost: null, logprobs: null, option_logprobs: null, host: null, request: null,
  system_prompt: null, ignored_fields: null, audited: null, use: null, streamed: null}
# A value for every row, in place of a column. `language: auto` detects each row's.
values: {model: null, dataset: null, language: null, strategy: null, task: null, options: null, subject: null,
  category: null, calls: null, system_prompt: null, ignored_fields: null, use: null}
decimal: null             # "." or ",", where 1.234 is ambiguous
first_option: null        # 0 or 1, where the gold of a choice is a position
