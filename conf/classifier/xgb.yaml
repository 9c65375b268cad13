_target_: polyroute.routing.classifiers.trees.Xgb
name: xgb
n_estimators: 200
max_depth: 3
learning_rate: 0.05
subsample: 0.8
colsample_bytree: 0.6
min_child_weight: 3
reg_lambda: 1
max_bin: 256
nthread: 1
search:                   # what tune.trials tries: the paper's Appendix B.1
  n_estimators: {low: 100, high: 600}
  max_depth: {low: 3, high: 12}
  learning_rate: {low: 0.01, high: 0.3, log: true}
  subsample: {low: 0.6, high: 1.0}
  colsample_bytree: {low: 0.6, high: 1.0}
  min_child_weight: {low: 1.0, high: 10.0}   # lowered where there are too few labels to split
