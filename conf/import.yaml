defaults:
  - common
  - layout
  - _self_

path: ???                 # a table, a log of your application or of an evaluation tool, a folder of them, or another store

hydra:
  job: {name: import}
