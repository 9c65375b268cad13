# @package _global_
defaults:
  - override /features: paper
  - override /classifier: xgb
  - override /policy: pair
  - override /split: paper

routes: [native, translate]
eval_datasets: [mmlu_prox, xquad, mcsqa, xcopa]
span_metric: contains
tune: {trials: 50, folds: 3, prune: false}
