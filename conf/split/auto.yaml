# `paper` where its 10% holds min_ids question ids, and otherwise `kfold`.
_target_: polyroute.training.splits.Auto
name: auto
min_ids: 500
train_share: null         # setting it picks `paper`
folds: null               # setting it picks `kfold`
train_limit: null         # train on at most this many questions, and test on the same ones
