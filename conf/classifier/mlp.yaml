_target_: polyroute.routing.classifiers.dense.Mlp
name: mlp
hidden_layer_sizes: [100]
alpha: 0.001
learning_rate_init: 0.001
max_iter: 200
early_stopping: true      # on a tenth of the questions, and only where both classes have 100 rows
search:                   # what tune.trials tries: the paper's Appendix B.1
  hidden_layer_sizes: [[50], [100], [200], [100, 50], [200, 100]]
  alpha: {low: 1.0e-5, high: 1.0e-2, log: true}
  learning_rate_init: {low: 1.0e-4, high: 1.0e-2, log: true}
