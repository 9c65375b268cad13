"""What releases 78e9be6, b9b14af and ddf0bee stored, decided and offered. `freeze.py` wrote the files."""

import json
import shutil
from pathlib import Path

import pytest
from omegaconf import OmegaConf

from polyroute import Router
from polyroute.store import Store
from tests import toy
from tests.conftest import latest, succeed, write_rows
from tests.released import plugin

RELEASES = [Path(__file__).parents[1] / "released" / name for name in "123"]
LATEST = RELEASES[-1]
# The overrides that were removed on purpose. CHANGELOG.md has the step for each.
REMOVED = {"strategy.edition", "provider.adaptive_thinking", "provider.batch_purpose", "update"}


def frozen(release, name):
    return json.loads((release / f"{name}.json").read_text())


def in_each_release(name, part=None):
    """A test's cases: each release with each entry of one of its files."""
    cases = [
        pytest.param(release, key, entry, id=f"{release.name}-{key}")
        for release in RELEASES
        for key, entry in (frozen(release, name)[part] if part else frozen(release, name)).items()
    ]
    return pytest.mark.parametrize(("release", "key", "entry"), cases)


def stored_responses(folder):
    return {
        f"{shard.header.model} {shard.header.strategy} {key}": [
            getattr(response, name) for name in ("text", "reasoning", "calls", "tokens", "cost")
        ]
        for shard in Store(folder).shards()
        for key, (_, response) in shard.read().rows.items()
    }


@pytest.mark.slow
@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_its_store_opens_whole_counts_as_paid_and_is_not_rewritten(release, root, server):
    then, questions = frozen(release, "store"), shutil.copy(release / "questions.jsonl", root)
    store = shutil.copytree(release / "generated", root / "store")
    before = {path: path.read_bytes() for path in store.rglob("*.jsonl")}
    model = ["model=llama", "provider=vllm", f"provider.base_url={server.url}"]
    data = ["dataset=file", "dataset.name=toy", f"dataset.path={questions}"]
    for job in then["jobs"]:
        assert "2 already stored" in succeed(root, "generate", *model, *data, *job)
    assert "Imported 0 responses" in succeed(root, "import", f"path={release / 'imported.jsonl'}")
    assert stored_responses(store) == then["responses"]
    assert not server.requests and before == {path: path.read_bytes() for path in before}


@pytest.mark.slow
@in_each_release("routers", "decisions")
def test_its_routers_decide_as_they_did(release, key, entry):
    router = Router.load(release / "routers" / f"{key}.json")
    for (text, language, responses), expected in zip(frozen(release, "routers")["asked"], entry, strict=True):
        found = router.choose(text, language, responses={route: responses[route] for route in router.routes})
        assert [
            found.strategy,
            found.answer,
            pytest.approx(found.confidence, abs=1e-5),
            list(found.asked),
        ] == expected


@pytest.mark.slow
def test_its_grades_are_kept_and_not_bought_again(root, server):
    then, store = frozen(LATEST, "store"), Store(shutil.copytree(LATEST / "generated", root / "store"))

    def grades():
        [shard] = store.shards("toy", "chat")
        return {key: example.reference.score for key, (example, _) in shard.read().rows.items()}

    assert grades() == then["grades"]
    succeed(root, *then["grade"], "model=llama", "provider=vllm", f"provider.base_url={server.url}")
    assert grades() == then["grades"] and not server.requests


def test_its_router_from_a_log_keeps_its_decisions_its_promise_and_its_prompt():
    then, router = frozen(LATEST, "log"), Router.load(LATEST / "routers" / "log.json")
    for text, language, request, responses, expected in then["decisions"]:
        found = router.choose(text, language, responses=responses, request=request)
        assert [found.strategy, found.answer, list(found.asked)] == expected
    assert {name: getattr(router.saved.promise, name) for name in then["promise"]} == then["promise"]
    for request, tasks in then["prompts"]:
        assert router.saved.scope.tasks_by_prompt(request) == tasks


def test_its_router_still_tells_its_questions_from_small_talk():
    scope = Router.load(LATEST / "routers" / "economy.json").saved.scope
    for text, task in frozen(LATEST, "routers")["scope"].items():
        assert scope.task_of(text, "de", (), ["number"]) == task


@in_each_release("overrides")
def test_its_overrides_still_exist(release, key, entry):
    command, *overrides = key.split()
    tree = OmegaConf.to_container(toy.config(*overrides, command=command))
    for setting in set(entry.split()) - REMOVED:
        node = tree
        for part in setting.split("."):
            assert part in node, setting
            node = node[part]


@pytest.mark.slow
def test_its_plugins_generate_train_and_route(root, server):
    module = plugin.__name__
    model = [f"plugins=[{module}]", "model=llama", "provider=vllm", f"provider.base_url={server.url}"]
    dataset = ["dataset=sample", f"dataset._target_={module}.Sums", "dataset.limit=3"]
    succeed(root, "generate", *model, *dataset, f"strategy._target_={module}.Twice", "strategy.name=twice")
    assert len(server.requests) == 2 * 3
    succeed(root, "import", f"path={write_rows(root / 'rows.jsonl', toy.rows(30))}")
    succeed(
        root,
        *("train", "model=recorded", "model.name=toy", "dataset.name=toy", "split.train_share=0.7"),
        *(f"plugins=[{module}]", f"policy._target_={module}.Greedy", "policy.fallback=false"),
        *("classifier=linear", "~classifier.C", f"classifier._target_={module}.Centroids"),
        f"+features.groups.doubt._target_={module}.Doubt",
    )
    responses = {"native": "We add them up.\nAnswer: 9", "translate": "Maybe, 4 + 5 = 11.\nAnswer: 11"}
    router = Router.load(latest(root, "train", "router"))
    assert router.choose(toy.QUESTIONS["de"].format(4, 5), "de", responses=responses).answer == "9"
