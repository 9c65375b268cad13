defaults: [base, _self_]
name: fast
detector: py3langid
groups:
  evidence:
    _target_: polyroute.features.evidence.Evidence
    tasks: known
    option_probabilities: true
    logprob_doubt: true
