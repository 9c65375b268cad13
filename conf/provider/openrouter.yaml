defaults: [base, _self_]
name: openrouter
base_url: https://openrouter.ai/api/v1
api_key_env: OPENROUTER_API_KEY
needs_key: true
concurrency: 32
thinking_on: {reasoning: {enabled: true}}
thinking_off: {reasoning: {enabled: false}}
