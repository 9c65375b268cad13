"""From features to a router: splits, classifiers, policies, tuning and evaluation."""
