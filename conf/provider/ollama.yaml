defaults: [base, _self_]
name: ollama
base_url: http://127.0.0.1:11434/v1
responses_api: stateless
concurrency: 4
thinking_on: {}
thinking_off: {reasoning_effort: none}
context_tokens: ${oc.env:OLLAMA_CONTEXT_LENGTH,4096}
