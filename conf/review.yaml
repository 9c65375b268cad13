defaults:
  - common
  - _self_
  - model: null           # a judge that fills the sheet
  - provider: openrouter

run: latest               # the folder of a run that was trained with reference=
path: null                # the sheet to write, as .csv or .xlsx; default: review.csv in the output folder
verdicts: null            # the filled sheet to read
max_cost: auto            # dollars that the judge may spend; auto: $5; null: no cap

hydra:
  job: {name: review}
  callbacks:
    total: {_target_: polyroute.project.sweep.SweepTotal}
