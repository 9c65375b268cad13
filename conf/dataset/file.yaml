defaults: [base, /layout@_here_, _self_]
_target_: polyroute.datasets.local.FileDataset
path: ???                 # a CSV, TSV, JSON, JSONL, Parquet or xlsx file, or a folder of them
