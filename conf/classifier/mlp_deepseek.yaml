# The paper's Table 6.
defaults: [mlp, _self_]
hidden_layer_sizes: [100, 50]
alpha: 8.94e-5
learning_rate_init: 3.27e-3
search: null
