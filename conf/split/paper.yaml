_target_: polyroute.training.splits.Holdout
name: paper
train_share: 0.1
train_limit: null         # train on at most this many questions, and test on the same ones
