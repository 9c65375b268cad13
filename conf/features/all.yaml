defaults: [paper, _self_]
name: all
groups:
  evidence:
    _target_: polyroute.features.evidence.Evidence
    tasks: known
    option_probabilities: true
    logprob_doubt: true
