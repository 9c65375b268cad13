# Leave one language out. Questions are held out too, in folds.
_target_: polyroute.training.splits.LeaveLanguageOut
name: language
folds: 2
train_limit: null         # train on at most this many questions, and test on the same ones
