# @package _global_
# Needs the extra `slurm`.
defaults:
  - override /hydra/launcher: submitit_slurm

hydra:
  launcher: {partition: null, timeout_min: 720, cpus_per_task: 4, mem_gb: 16, array_parallelism: 32}
