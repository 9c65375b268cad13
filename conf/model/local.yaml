_target_: polyroute.backends.local.LocalModel
name: local
id: google/flan-t5-base   # a hub name or a folder
max_tokens: 32            # raise this for a model that reasons
temperature: 0.0
logprobs: true
thinking: null            # true or false sets the chat template's switch; null leaves its default
precision: auto           # float32 on a CPU and bfloat16 on a GPU; or float32, bfloat16 or int8
batch_size: null          # default: 64 on a CPU, 128 on a GPU
device: null              # default: a GPU if there is one
input_price: 0
output_price: 0
