# The paper's Table 6.
defaults: [mlp, _self_]
hidden_layer_sizes: [100]
alpha: 4.19e-5
learning_rate_init: 5.44e-3
search: null
