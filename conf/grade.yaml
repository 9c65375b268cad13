defaults:
  - common
  - _self_
  - grader: judge
  - model: null           # the judge, not the model whose responses are graded
  - provider: openrouter

# Whose stored responses to grade. An empty list means all.
models: []
datasets: []
languages: []
tasks: [open]             # a grade also takes the place of another task's own scoring
reference: null           # MODEL/STRATEGY: score how far each response agrees with that route's
setups: []                # which stored setups of a route to grade, as for train
dry_run: false            # print the calls, tokens and cost that the judge would take, and ask nothing
max_cost: auto            # dollars that the judge may spend; auto: $5; null: no cap
wait: true                # with provider.batch=true: wait for the batches; false returns at once
cancel: false             # stop the pending batches, keep what they have finished, and buy nothing

hydra:
  job: {name: grade}
  callbacks:
    total: {_target_: polyroute.project.sweep.SweepTotal}
