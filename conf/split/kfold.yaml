_target_: polyroute.training.splits.KFold
name: kfold
folds: 5
train_limit: null         # train on at most this many questions, and test on the same ones
