defaults: [endpoint, _self_]
name: llama
id: ${oc.select:model.ids.${provider.name},${model.ids.vllm}}
ids:
  openrouter: meta-llama/llama-3.3-70b-instruct
  nim: meta/llama-3.3-70b-instruct
  vllm: meta-llama/Llama-3.3-70B-Instruct
  ollama: llama3.3:70b
