# The paper's Table 6.
defaults: [xgb, _self_]
n_estimators: 101
max_depth: 3
learning_rate: 0.0188
subsample: 0.7
colsample_bytree: 0.996
min_child_weight: 4.71
search: null
