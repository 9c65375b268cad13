defaults: [base, _self_]
_target_: polyroute.benchmarks.local.Demo
name: demo
