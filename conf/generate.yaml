defaults:
  - common
  - _self_
  - model: deepseek
  - provider: openrouter
  - dataset: global_mmlu
  - strategy: native
  # Unused here, and listed so that one experiment file serves every command.
  - features: null
  - classifier: null
  - policy: null
  - split: null
  - experiment: null
  - launcher: null

samples: 1                # responses per question, stored as STRATEGY, STRATEGY@2, ...
uses: []                  # of a log's uses, replay only these, such as [label-f3a1]
requests_per_use: 3000    # of a larger use, replay a sample of about this many; null replays all
setups: []                # which stored setups of the routes in strategy.after to read
dry_run: false            # print the calls, tokens and cost that a run would take, and ask nothing
max_cost: auto            # dollars that this job may spend; auto: $5 for the whole command; null: no cap
max_total_cost: null      # dollars that all the jobs of a multirun may spend together
retry_refused: false      # ask again what a content filter refused
wait: true                # with provider.batch=true: wait for the batches; false returns at once
cancel: false             # stop the pending batches, keep what they have finished, and buy nothing

hydra:
  job: {name: generate}
  callbacks:
    total: {_target_: polyroute.project.sweep.SweepTotal}
