defaults: [base, _self_]
name: vllm
base_url: http://127.0.0.1:8000/v1
responses_api: stateless
api_key_env: VLLM_API_KEY
concurrency: 64
thinking_on: {chat_template_kwargs: {thinking: true, enable_thinking: true}}
thinking_off: {chat_template_kwargs: {thinking: false, enable_thinking: false}}
batch_api: vllm
batch_price: 1
batch_requests: 10000000
batch_megabytes: 100000
