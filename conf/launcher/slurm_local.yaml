# @package _global_
# Needs the extra `slurm`. Runs the jobs as Slurm would, on this machine.
defaults:
  - override /hydra/launcher: submitit_local

hydra:
  launcher: {timeout_min: 720}
