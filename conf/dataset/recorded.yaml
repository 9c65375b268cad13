defaults: [base, _self_]
_target_: polyroute.datasets.local.Recorded
