defaults:
  - override hydra/job_logging: polyroute

paths:
  root: .                 # home of store/, cache/, outputs/, mlruns/ and mlflow.db
experiment_name: null     # in MLflow; default: MLFLOW_EXPERIMENT_NAME, or else `polyroute COMMAND`
plugins: []               # modules to import, so that stored files may name your own classes
verbose: false            # also print the tables that a command otherwise leaves in its folder
remember: false           # keep this command's model and provider overrides as what model=NAME means

hydra:
  run:
    dir: ${paths.root}/outputs/${hydra.job.name}/${now:%Y-%m-%d_%H-%M-%S_%f}
  sweep:
    dir: ${paths.root}/outputs/${hydra.job.name}/${now:%Y-%m-%d_%H-%M-%S_%f}
