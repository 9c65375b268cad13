_target_: polyroute.routing.splits.Holdout
name: paper
train_share: 0.1
