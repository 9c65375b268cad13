# Give one of tolerance, max_cost and max_disagreement. Without any, the tolerance is 1, or with a reference
# route, max_disagreement is 0.1.
_target_: polyroute.routing.policies.economy.Economy
name: economy
tolerance: null           # the cheapest rule that is estimated to be within this many points of the best route
max_cost: null            # the most accurate rule at this share of the best route's cost
max_disagreement: null    # the cheapest rule whose answer differs from the reference's on at most this share
language_tolerance: null  # the most points that any one language may lose, or disagree on; 100 lifts the limit.
                          # Default: 2 more than the tolerance, or twice max_disagreement
confidence: null          # the share of trainings in which those limits hold; 0.95 for max_disagreement
max_calls: null           # the most routes to ask per question; 1 picks from the question alone
folds: 3                  # of the training questions, for calibration and the curve
margin: 0.25              # without a confidence: how far inside the tolerance it aims, in standard errors
