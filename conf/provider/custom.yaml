defaults: [base, _self_]
name: custom
api_key_env: LLM_API_KEY
thinking_on: {chat_template_kwargs: {thinking: true, enable_thinking: true}}
thinking_off: {chat_template_kwargs: {thinking: false, enable_thinking: false}}
batch_api: openai
