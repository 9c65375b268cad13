defaults:
  - common
  - _self_
  - model: null
  - provider: openrouter
  - dataset: null

# Without these, everything in the store is written.
model: {name: null}
dataset: {name: null, languages: null}
routes: []                # each STRATEGY or MODEL/STRATEGY
uses: []                  # of a log's uses, only these
path: null                # FILE.jsonl, .csv or .tsv (also .gz), .parquet or .xlsx; default: in the output folder
span_metric: contains     # contains, exact or f1

hydra:
  job: {name: export}
