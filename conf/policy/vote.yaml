defaults: [verify, _self_]
_target_: polyroute.routing.policies.sequential.Vote
name: vote
budget: 2.0               # mean LLM calls per question
