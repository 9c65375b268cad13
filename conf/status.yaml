defaults:
  - common
  - _self_
  - model: null
  - provider: openrouter
  - dataset: null

# Without these, everything in the store is shown.
model: {name: null}
dataset: {name: null, languages: null}
routes: []                # each STRATEGY or MODEL/STRATEGY
state: null               # where the audits are, if serve was given state=URL

hydra:
  job: {name: status}
  # It only looks, so it leaves no folder and no log.
  run: {dir: .}
  output_subdir: null
  job_logging:
    handlers:
      file: {delay: true}
    root: {handlers: [console]}
