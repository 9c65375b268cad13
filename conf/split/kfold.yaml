_target_: polyroute.routing.splits.KFold
name: kfold
folds: 5
