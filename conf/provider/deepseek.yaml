defaults: [base, _self_]
name: deepseek
base_url: https://api.deepseek.com
responses_api: null
api_key_env: DEEPSEEK_API_KEY
needs_key: true
concurrency: 32
developer_role: system
thinks_by_default: '.'
thinking_on: {thinking: {type: enabled}}
thinking_off: {thinking: {type: disabled}}
