"""A route that was stored with an older prompt is neither extended nor bought again unasked."""

import shutil
from dataclasses import replace

import pytest

from polyroute import Endpoint, UserError
from polyroute.datasets.local import FileDataset
from polyroute.generation.runner import Job
from polyroute.store import Store
from tests.conftest import REPOSITORY, run_cli
from tests.toy import strategy

RELEASED = REPOSITORY / "tests" / "released"
QUESTIONS = RELEASED / "1" / "questions.jsonl"
STORED = FileDataset(name="toy", path=QUESTIONS).load()["de"]
NEW = replace(STORED[0], id="new", question=replace(STORED[0].question, text="2 + 2?"))


@pytest.fixture(params="12")
def store(request, root):
    return Store(shutil.copytree(RELEASED / request.param / "generated", root / "store"))


@pytest.fixture
def bought(server, store):
    """Runs a job, and returns the prompts that it sent."""

    def run(asked, *preset, dataset="toy", samples=1, **settings):
        model = {"name": "llama", "id": "meta-llama/Llama-3.3-70B-Instruct", **settings}
        endpoint = Endpoint(**model, provider={"base_url": server.url})
        server.requests.clear()
        Job(store, endpoint, strategy(*preset), dataset, {asked[0].question.language: asked}, samples).run()
        return [request.prompt for request in server.requests]

    return run


@pytest.mark.parametrize("name", ["native", "translate", "self_translate", "prompt_routing"])
def test_a_finished_job_buys_nothing_and_an_unfinished_one_says_how_to_ask_anew(bought, server, name):
    assert bought(STORED, name) == bought(STORED, name, dataset="renamed") == []
    spanish = replace(NEW, question=replace(NEW.question, language="es"))
    for asked, more in [([*STORED, NEW], {}), ([spanish], {}), (STORED, {"samples": 2})]:
        with pytest.raises(UserError, match=r"older prompt, so nothing was bought.*strategy\.ask_anew=true"):
            bought(asked, name, **more)
        assert not server.requests


def test_asking_anew_once_switches_the_route_and_keeps_its_responses(bought, store):
    assert [
        "English translation:" in text for text in bought(STORED, "translate", "strategy.ask_anew=true")
    ] == [True] * 2
    assert bought(STORED, "translate", "strategy.ask_anew=true") == []
    assert ["English translation:" in text for text in bought([*STORED, NEW], "translate")] == [True]
    sizes = [len(shard.read().rows) for shard in store.shards() if shard.header.strategy == "translate"]
    assert sorted(sizes) == [2, 3]
    assert bought(STORED, "native") == []


def test_what_the_user_changes_is_asked_for(bought):
    assert [text[:4] for text in bought(STORED, "translate", "strategy.instruction=Mine")] == ["Mine"] * 2
    assert [text[:4] for text in bought(STORED, "native", "+strategy.wordings.de.instruction=Mein")] == [
        "Mein"
    ] * 2
    assert len(bought(STORED, "translate", temperature=0.5)) == 2
    assert ["English translation:" in text for text in bought([NEW], "translate", dataset="other")] == [True]
    assert bought(STORED, "translate") == bought(STORED, "native") == []


@pytest.mark.slow
def test_the_command_exits_with_0_only_where_the_job_is_finished(store, root, server):
    model = "model=llama", "provider=vllm", f"provider.base_url={server.url}"
    command = (
        "generate",
        *model,
        "dataset=file",
        "dataset.name=toy",
        f"dataset.path={QUESTIONS}",
        "strategy=native",
    )
    code, text = run_cli(root, *command)
    assert not code and "2 already stored" in text
    code, text = run_cli(root, *command, "samples=2")
    assert code and "strategy.ask_anew=true" in text and "Traceback" not in text and not server.requests
