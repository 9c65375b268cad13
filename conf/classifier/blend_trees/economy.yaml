# A fifth of the trees at five times the rate. Under policy=economy they decide as well, and train faster.
n_estimators: 40
learning_rate: 0.25
