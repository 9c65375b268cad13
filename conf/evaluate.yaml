defaults:
  - common
  - _self_
  - model: null
  - provider: openrouter
  - dataset: null
  - launcher: null

router: ???               # the folder that train wrote, an MLflow URI, or latest
model: {name: null}       # another model's responses, for a router over one model; default: its own
dataset: {name: null, languages: null, limit: null}   # default: the one that it was trained on
uses: []                  # of a log's uses, test only these
skip_trained: null        # leave out the questions that the router was trained on; default: unless model= is another
gold: false               # score a router that was trained with reference= by gold answers
prices: null              # as for train; default: those that the router was trained with
span_metric: contains     # contains, exact or f1
setups: []                # which stored setups to read, by the names that a run prints
models_dir: null          # where this machine keeps the features' NLP models
jobs: null                # processes; default: every core up to 8

hydra:
  job: {name: evaluate}
  callbacks:
    comparison: {_target_: polyroute.project.run_names.SweepComparison, command: evaluate}
