defaults:
  - common
  - layout
  - _self_

path: ???                 # a CSV, TSV, JSONL, Parquet or xlsx file, or a folder of them

hydra:
  job: {name: import}
  help:
    header: Add responses that were recorded elsewhere to the store.
