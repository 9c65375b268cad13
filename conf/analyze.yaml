defaults:
  - common
  - _self_
  - model: null
  - provider: openrouter
  - dataset: null
  # Unused here, and listed so that one experiment file serves every command.
  - features: null
  - classifier: null
  - policy: null
  - split: null
  - experiment: null
  - launcher: null

# Without a model or a dataset, everything in the store is analysed.
model: {name: null}
dataset: {name: null, languages: null, limit: null}
runs:
  filter: ""              # an MLflow search filter, such as "params.`policy.name` = 'pair'"
  latest: true            # only the latest run of each configuration
quality:                  # metrics of the model's translations; null turns one off
  chrf:
    _target_: polyroute.report.quality.Chrf
  meteor:
    _target_: polyroute.report.quality.Meteor
    wordnet: null         # a folder with WordNet's files; default: nltk's copy, or the system's
  bleurt:
    _target_: polyroute.report.quality.Bleurt
    checkpoint: null      # a hub name or a folder, such as Elron/bleurt-base-512
    device: null
prices: null              # as for train, such as +prices.big=0.01 a call; default: the last given to a run
open: false               # show the report in a browser
samples: 1200             # the most questions in the report's sample browser
span_metric: contains     # contains, exact or f1
setups: []                # which stored setups to read, by the names that a run prints
jobs: null                # processes; default: every core up to 8
state: null               # where the audits are, if serve was given state=URL

hydra:
  job: {name: analyze}
