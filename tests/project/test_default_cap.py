"""What a command spends when it is given no cap."""

import pytest

from polyroute import Project, UserError
from tests.conftest import run_cli
from tests.jobs import KEY

pytestmark = pytest.mark.slow
# The test server bills 50 tokens for each reply, which is $1 at this price.
PRICES = ("model.input_price=0", "model.output_price=20000")


def six_questions(server, *overrides, provider="vllm"):
    model = "model=custom", "model.name=m", "model.id=m", "model.max_tokens=50"
    at = f"provider={provider}", f"provider.base_url={server.url}"
    return *model, *at, "dataset=sample", "dataset.limit=2", *overrides


def test_a_job_that_is_estimated_above_it_buys_nothing_until_it_is_lifted(server, root):
    code, text = run_cli(root, "generate", *six_questions(server, *PRICES))
    assert code == 1 and "6 calls" in text and "$6.00" in text and "max_cost=null" in text
    assert not server.requests
    done = Project(root).generate(*six_questions(server, *PRICES), max_cost=None)
    assert done.usage.cost == pytest.approx(6)


def test_a_job_that_reaches_it_stops_and_keeps_what_it_bought(server, root):
    underestimated = six_questions(server, *PRICES, "model.expected_tokens=1")
    with pytest.raises(UserError, match=r"default cap of \$5.*max_cost=DOLLARS"):
        Project(root).generate(*underestimated)
    assert len(server.requests) == 5
    outcome = Project(root).generate(*underestimated).outcome
    assert (outcome.total("stored"), outcome.total("generated")) == (5, 1)


def test_the_jobs_of_a_multirun_share_it_unless_they_are_given_a_total(server, root):
    command = "generate", "-m", *six_questions(server, "model.input_price=0", "model.output_price=12000")
    code, text = run_cli(root, *command, "strategy=native,translate")
    assert code == 1 and "max_total_cost=DOLLARS" in text and len(server.requests) == 8
    code, text = run_cli(root, *command, "strategy=native,translate", "samples=3", "max_total_cost=30")
    assert not code and len(server.requests) == 36


def test_a_hosted_model_without_a_price_is_estimated_as_an_expensive_one(server, root, monkeypatch):
    monkeypatch.setenv("OPENROUTER_API_KEY", KEY)
    project, hosted = Project(root), six_questions(server, provider="openrouter")
    with pytest.raises(UserError, match=r"no known price.*model\.input_price"):
        project.generate(*hosted, "model.max_tokens=50000", "model.expected_tokens=50000")
    with pytest.raises(UserError, match="max_cost needs prices"):
        project.generate(*hosted, max_cost=1)
    assert not server.requests
    assert project.generate(*hosted).outcome.total("generated") == 6
