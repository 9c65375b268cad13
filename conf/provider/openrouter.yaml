defaults: [base, _self_]
name: openrouter
base_url: https://openrouter.ai/api/v1
responses_api: stateless
api_key_env: OPENROUTER_API_KEY
needs_key: true
concurrency: 32
# With require_parameters, no host would take a temperature for these: GPT from 5, and Claude after 4.6.
no_temperature: '^openai/(o\d|gpt-[5-9])|^anthropic/claude-(?!3|[a-z]+-4(\.[0-6])?(:|$))'
thinking_on: {reasoning: {enabled: true}}
thinking_off: {reasoning: {enabled: false}}
require_parameters: true  # use only hosts that support every parameter of the request
hosts: []                 # use only these hosts, in this order, such as [deepinfra]
quantizations: []         # use only these precisions, such as [bf16,fp8]
batch_api: openrouter
batch_requests: 10000     # all its results come back in one reply
batch_megabytes: 100
