defaults: [endpoint, _self_]
name: deepseek
id: ${oc.select:model.ids.${provider.name},${model.ids.vllm}}
ids:
  openrouter: deepseek/deepseek-chat-v3.1
  nim: deepseek-ai/deepseek-v3.1
  vllm: deepseek-ai/DeepSeek-V3.1
  ollama: deepseek-v3.1
thinking: true
max_tokens: 8192
expected_tokens: 1200
