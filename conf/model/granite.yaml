# IBM's Granite 3.3 2B, on a CPU: a 5 GB download that knows 12 languages.
defaults: [local, _self_]
name: granite
id: ibm-granite/granite-3.3-2b-instruct
max_tokens: 512
precision: int8           # on a GPU, or a processor that is not x86: model.precision=auto
input_price: null         # give prices to train and analyze, to see what its tokens would cost
output_price: null
