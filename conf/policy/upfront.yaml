defaults: [verify, _self_]
_target_: polyroute.routing.policies.upfront.Upfront
name: upfront
