defaults: [base, _self_]
name: nim
base_url: https://integrate.api.nvidia.com/v1
responses_api: null
api_key_env: NVIDIA_API_KEY
needs_key: true
requests_per_minute: 40
thinking_on: {chat_template_kwargs: {thinking: true}}
thinking_off: {chat_template_kwargs: {thinking: false}}
