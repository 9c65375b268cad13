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
