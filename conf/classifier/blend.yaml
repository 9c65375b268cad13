defaults:
  - linear@linear
  - xgb@trees
  - optional blend_trees@trees: ${policy}   # a policy's own defaults for the trees
  - _self_
_target_: polyroute.routing.classifiers.trees.Blend
name: blend
trees: {colsample_bytree: 0.4, reg_lambda: 5, max_bin: 32}
