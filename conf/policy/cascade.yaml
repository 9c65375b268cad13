defaults: [verify, _self_]
_target_: polyroute.routing.policies.sequential.Cascade
name: cascade
budget: 1.3               # mean LLM calls per question
