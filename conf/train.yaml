defaults:
  - common
  - _self_
  - model: deepseek
  - provider: openrouter
  - dataset: global_mmlu
  - features: fast
  - classifier: blend
  - policy: verify
  - split: auto
  - experiment: null
  - launcher: null

routes: [native, translate]   # each STRATEGY or MODEL/STRATEGY; or all, for every servable one
reference: null           # without gold: the route, such as big/as_is, whose answers the router is to give
student: ngrams           # policy=economy's free local route for `label` tasks: ngrams, encoder or null
ignored_fields: []        # fields of a JSON answer that may differ, such as [summary]
uses: []                  # of a log's uses, train only these, such as [label-f3a1]; the others stay with the reference
repeat: null              # latest, or a run's folder: take that training's overrides, and say what has changed
train_languages: null     # train on these only, such as [de,zh], and test on all
train_datasets: []        # further datasets to train on
eval_datasets: []         # further datasets to test on
prices: null              # they outrank every recorded cost. By model or route, in dollars per call,
                          # +prices.big=0.01, or per million tokens: "prices={big:{input:2,output:8}}"
seed: 0                   # of the split and the learner
tune:
  trials: 0               # Optuna trials over classifier.search; a value that you give is not tuned
  folds: 3
  prune: true
  sampler: {_target_: optuna.samplers.TPESampler, _partial_: true}   # it is given the seed
  storage: null           # a database in which to keep the studies, such as sqlite:///optuna.db
span_metric: contains     # contains, exact or f1
setups: []                # which stored setups to read, by the names that a run prints
features_only: false      # fill the feature cache and stop, e.g. in a sweep over dataset.languages
jobs: null                # processes; default: every core up to 8, or one inside a joblib or Ray sweep

hydra:
  job: {name: train}
  callbacks:
    comparison: {_target_: polyroute.project.run_names.SweepComparison, command: train}
