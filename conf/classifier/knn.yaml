# Retrieval. It compares questions by their n-grams, or with features=encoder by their vectors.
_target_: polyroute.routing.classifiers.neighbours.Neighbours
name: knn
neighbours: 30
smoothing: 1.0            # the language's usual rate counts as this many identical neighbours
response_weight: 0.7      # the share of the similarity that the responses decide, where a policy shows them
max_rows: 20000           # the most rows that the router keeps, at about 92 bytes each
search:                   # what tune.trials tries
  neighbours: {low: 3, high: 300, log: true}
  smoothing: {low: 0.1, high: 30.0, log: true}
