# The paper's router.
_target_: polyroute.routing.policies.pair.Pair
name: pair
