"""The hint for an unknown name."""

from polyroute.base.errors import suggest


def test_a_shared_group_does_not_make_names_alike():
    known = ["strategy.reasoning", "strategy.shots"]
    assert suggest("strategy.edition", known) == "Choose from: strategy.reasoning, strategy.shots."
    assert suggest("strategy.shot", known) == "Did you mean 'strategy.shots'?"
