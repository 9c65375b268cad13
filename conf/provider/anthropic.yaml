defaults: [base, _self_]
name: anthropic
base_url: https://api.anthropic.com/v1
responses_api: null
api_key_env: ANTHROPIC_API_KEY
needs_key: true
concurrency: 8
# Every model after 4.6.
no_temperature: '^claude-(?!3|[a-z]+-4(-[0-6])?(-\d{8})?$)'
thinks_by_default: '^claude-([a-z]+-)?[5-9]'
no_thinking_on: '^claude-(fable|mythos|([a-z]+-)?[5-9])'
always_thinks: '^claude-(fable|mythos|(opus|sonnet)-(5[-.][5-9]|[6-9]))'
hides_reasoning: true
# Thinking allows no temperature, and its budget must be under model.max_tokens.
thinking_on: {thinking: {type: enabled, budget_tokens: 2048}, temperature: null}
thinking_off: {thinking: {type: disabled}}
