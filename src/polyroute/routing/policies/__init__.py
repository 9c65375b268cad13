"""Ways to decide: what a classifier is asked, and the rule that turns its scores into calls and a choice."""

from polyroute.routing.policies.base import Policy, Rule, View, play

__all__ = ["Policy", "Rule", "View", "play"]
