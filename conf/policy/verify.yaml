_target_: polyroute.routing.policies.verify.Verify
name: verify
folds: 4                  # of the training questions, for calibration and thresholds
fallback: true            # take a fixed route unless the router gains on those folds
margin: 0.5               # the gain that it needs, in standard errors
