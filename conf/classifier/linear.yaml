_target_: polyroute.routing.classifiers.dense.Linear
name: linear
C: 0.03
