_target_: polyroute.generation.local.LocalModel
name: local
id: google/flan-t5-base   # a hub name or a folder
max_tokens: 32            # raise this for a model that reasons
temperature: 0.0
logprobs: true
batch_size: 16
device: null              # default: a GPU if there is one
input_price: 0
output_price: 0
