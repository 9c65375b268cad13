_target_: polyroute.routing.classifiers.dense.Linear
name: linear
C: 0.03
search:                   # what tune.trials tries
  C: {low: 0.001, high: 10.0, log: true}
