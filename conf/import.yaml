defaults:
  - common
  - layout
  - _self_

path: ???                 # a table, a log of your application or of an evaluation tool, a folder of them, or another store
update: false             # add to responses of format 1 the fields that it did not import

hydra:
  job: {name: import}
