# The paper's Table 6.
defaults: [xgb, _self_]
n_estimators: 424
max_depth: 10
learning_rate: 0.0287
subsample: 0.951
colsample_bytree: 0.615
min_child_weight: 9.51
search: null
