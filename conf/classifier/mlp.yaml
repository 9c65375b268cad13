_target_: polyroute.routing.classifiers.dense.Mlp
name: mlp
hidden_layer_sizes: [100]
alpha: 0.001
learning_rate_init: 0.001
max_iter: 200
early_stopping: true      # only where both classes have 100 rows
