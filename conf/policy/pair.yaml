# The paper's router.
_target_: polyroute.routing.policies.verify.Pair
name: pair
