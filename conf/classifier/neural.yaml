_target_: polyroute.routing.classifiers.neural.Neural
name: neural
width: 48
embedding: 8
dropout: 0.3
learning_rate: 0.005
weight_decay: 0.1
batch_size: 256
patience: 3               # epochs without a better validation loss
validation_share: 0.15
trainer:                  # arguments of Lightning's Trainer; add others with +classifier.trainer.NAME=VALUE
  max_epochs: 60
  accelerator: auto
  devices: 1
search:                   # what tune.trials tries
  width: {low: 16, high: 128, log: true}
  dropout: {low: 0.0, high: 0.5}
  learning_rate: {low: 3.0e-4, high: 1.0e-2, log: true}
  weight_decay: {low: 0.001, high: 1.0, log: true}
