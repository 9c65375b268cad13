"""A project remembers its models, and no model takes anything from another."""

import shlex
import shutil

import pytest
import yaml

from polyroute import Project, UserError
from polyroute.store.models import FILE
from tests import proxy, toy
from tests.conftest import run_cli, succeed, write_rows
from tests.proxy import chat, client_of
from tests.server import Server

DATA = "dataset=sample", "dataset.languages=[de]", "dataset.limit=2"


def mine(server, *more, name="mine"):
    endpoint = "provider=custom", f"provider.base_url={server.url}"
    return "model=custom", f"model.name={name}", "model.id=my-id", "model.max_tokens=77", *endpoint, *more


def remembered(root):
    return yaml.safe_load((root / FILE).read_text()) or {}


def write_router(root, router):
    (folder := root / "router").mkdir()
    router.saved.write(folder)
    return f"router={folder}"


def ask(root, *overrides):
    with Project(root).serve(*overrides, port=0, workers=0, translate_reply=False) as service:
        return chat(client_of(service.url))


@pytest.mark.parametrize("name", ["mine", "org/m-3.10", "qwen3:8b"])
def test_the_name_is_enough_afterwards_and_no_key_is_saved(root, server, monkeypatch, name):
    monkeypatch.setenv("MY_KEY", "a-very-secret-value")
    first = mine(
        server, "provider.api_key_env=MY_KEY", "model.input_price=1", "model.output_price=2", name=name
    )
    text = succeed(root, "generate", *first, *DATA)
    _, _, *next_step = shlex.split(text.rpartition("Next: ")[2])
    assert not any(each.startswith(("provider", "model.")) for each in next_step)
    assert "2 generated" in succeed(root, "generate", *next_step)
    again = succeed(root, "generate", "-m", f"model={name}", *DATA, "strategy=native,translate")
    assert "Total of 2 jobs. Spent: 0 calls" in again
    assert Project(root).generate(*DATA, model=name, strategy="scot_native").usage.cost == pytest.approx(4e-4)
    assert {(each.body["model"], each.body["max_tokens"]) for each in server.requests} == {("my-id", 77)}
    assert server.requests[-1].headers["authorization"] == "Bearer a-very-secret-value"
    assert not any(b"a-very-secret" in path.read_bytes() for path in root.rglob("*") if path.is_file())
    assert not any(b"MY_KEY" in path.read_bytes() for path in (root / "store").rglob("*") if path.is_file())


def test_a_side_experiment_changes_the_model_only_with_remember(root, server):
    succeed(root, "generate", *mine(server), *DATA)
    text = succeed(root, "generate", "model=mine", "model.temperature=0.7", *DATA)
    assert "changes temperature of mine, for itself only" in text and "model.temperature=0.7" in text
    assert (server.requests[-1].body["temperature"], server.requests[-1].body["max_tokens"]) == (0.7, 77)
    assert "0 generated, 2 already stored" in succeed(root, "generate", "model=mine", *DATA)
    assert remembered(root)["mine"]["temperature"] == 0
    succeed(root, "generate", "model=mine", "model.temperature=0.7", "remember=true", "dry_run=true", *DATA)
    assert remembered(root)["mine"]["temperature"] == 0.7


def test_another_provider_gets_neither_the_remembered_url_nor_its_key(root, server, monkeypatch):
    monkeypatch.setenv("MY_KEY", "mine-only")
    succeed(root, "generate", *mine(server, "provider.api_key_env=MY_KEY"), *DATA)
    with Server() as other:
        elsewhere = "provider=vllm", f"provider.base_url={other.url}"
        succeed(root, "generate", "model=mine", *elsewhere, *DATA, "strategy=translate")
    assert len(other.requests) == 2 and "mine-only" not in str(other.requests)


def test_a_dry_run_and_a_first_use_that_fails_are_not_remembered(root, server):
    succeed(root, "generate", *mine(server), *DATA, "dry_run=true")
    assert not (root / FILE).exists()
    server.script((404, {"error": {"message": "no such model"}}, {}))
    assert run_cli(root, "generate", *mine(server), *DATA).code == 1
    code, text = run_cli(root, "generate", "model=mine", *DATA)
    assert code == 1 and "There is no model=mine" in text


def test_a_renamed_default_takes_nothing_from_the_deepseek_preset(root, server):
    project, endpoint = Project(root), ("provider=custom", f"provider.base_url={server.url}")
    with pytest.raises(UserError, match=r"model\.id is not set"):
        project.generate(*DATA, *endpoint, "model.name=nova")
    first = project.generate(*DATA, *endpoint, model={"name": "nova", "id": "nova-1"})
    body = server.requests[0].body
    assert (body["model"], body["max_tokens"], first.usage.cost) == ("nova-1", 4096, None)
    assert "chat_template_kwargs" not in body
    project.generate(*DATA, *endpoint, "model=custom", "model.name=nova", "model.id=nova-1")
    project.generate(*DATA, model={"name": "nova"})
    assert len(server.requests) == 2


def test_a_project_from_before_the_file_has_the_models_of_its_runs(root, server):
    succeed(root, "generate", *mine(server), *DATA)
    succeed(root, "generate", *mine(server, "model.temperature=1"), *DATA, "dataset.limit=1")
    (root / FILE).unlink()
    assert "0 generated, 2 already stored" in succeed(root, "generate", "model=mine", *DATA)


def test_there_a_preset_gets_its_provider_and_no_experiments_sampling(root, server):
    endpoint = "provider=vllm", f"provider.base_url={server.url}"
    succeed(root, "generate", "model=deepseek", *endpoint, "model.temperature=1", *DATA)
    (root / FILE).unlink()
    succeed(root, "generate", "model=deepseek", *DATA)
    body = server.requests[-1].body
    assert (body["model"], body["temperature"], body["max_tokens"]) == ("deepseek-ai/DeepSeek-V3.1", 0, 8192)


def test_someone_elses_store_gives_the_settings_and_no_endpoint(root, new_root, server):
    succeed(theirs := new_root(), "generate", *mine(server), *DATA)
    shutil.copytree(theirs / "store", root / "store")
    code, text = run_cli(root, "generate", "model=mine", *DATA)
    assert code == 1 and "Add provider=PROVIDER" in text
    endpoint = "provider=custom", f"provider.base_url={server.url}"
    assert "0 generated, 2 already stored" in succeed(root, "generate", "model=mine", *endpoint, *DATA)


def test_a_preset_of_your_own_follows_its_file_and_outlives_it(root, server, tmp_path):
    (file := tmp_path / "model" / "own.yaml").parent.mkdir()
    file.write_text("defaults: [custom, _self_]\nname: own\nid: first\n")
    Project(root, tmp_path).generate("model=own", "provider=vllm", f"provider.base_url={server.url}", *DATA)
    Project(root).generate("model=own", *DATA, strategy="translate")
    file.write_text("defaults: [custom, _self_]\nname: own\nid: second\n")
    Project(root, tmp_path).generate("model=own", *DATA)
    assert [each.body["model"] for each in server.requests] == 4 * ["first"] + 2 * ["second"]


def test_a_known_model_has_its_list_price_which_is_printed(root, server):
    known = *mine(server), "model.id=gpt-4o-mini"
    assert "$0.15 in and $0.6 out per million tokens" in succeed(
        root, "generate", *known, *DATA, "dry_run=true"
    )
    assert Project(root).generate(*known, *DATA).usage.cost == pytest.approx(
        2 * (100 * 0.15 + 50 * 0.6) / 1e6
    )
    assert Project(root).generate("model=mine", "model.id=other", *DATA).usage.cost is None


def test_a_damaged_file_is_named(tmp_path):
    (tmp_path / FILE).write_text("mine: [")
    code, text = run_cli(tmp_path, "generate", "model=mine", *DATA)
    assert code == 1 and f"{FILE} is not valid YAML" in text


def test_prices_outrank_the_costs_in_a_log(root):
    accuracy, logged = {"small/native": 0.9, "big/native": 0.9}, {"small/native": 0.001, "big/native": 0.02}
    project = Project(root)
    project.import_responses(write_rows(root / "log.jsonl", toy.hard_rows(20, accuracy, logged)))
    run = project.train("classifier=linear", routes="all", prices={"big": 0.005}, jobs=1)
    assert run.router.saved.prices == pytest.approx({"small/native": 0.001, "big/native": 0.005})


def test_a_router_is_served_by_the_model_that_it_learned_from_or_not_at_all(root, server):
    rows = toy.rows(40, model="mine", routes=["native", "translate"])
    router = write_router(
        root, proxy.trained(rows, ("native", "translate"), "verify", "policy.fallback=false")
    )
    with pytest.raises(UserError, match="no provider is set for mine"):
        ask(root, router)
    succeed(root, "generate", *mine(server), *DATA)
    server.requests.clear()
    ask(root, router)
    assert {each.body["model"] for each in server.requests} == {"my-id"}


def test_a_listed_price_keeps_the_models_provider(root, server):
    rows = toy.rows(40, model="small", routes=["native"]) + toy.rows(40, model="big", routes=["translate"])
    trained = proxy.trained(rows, ("native", "big/translate"), "verify", "policy.fallback=false")
    router, ids = write_router(root, trained), ("+models.small.id=s", "+models.big.id=b")
    free = "+models.small.input_price=0", "+models.small.output_price=0", "+models.big.output_price=0"
    server.script(toy.WRONG)
    shared = "provider=vllm", f"provider.base_url={server.url}"
    reply = ask(root, router, *shared, *ids, *free, "+models.big.input_price=2.5")
    assert reply.polyroute["cost"] == pytest.approx(250e-6)
    assert ask(root, router, "+models.big.input_price=5").polyroute["cost"] == pytest.approx(500e-6)
    assert ask(root, router).polyroute["cost"] == pytest.approx(250e-6)


def test_a_routers_settings_are_served_and_cannot_name_a_variable(root, server):
    succeed(root, "generate", *mine(server), *DATA)
    trained = proxy.trained(
        toy.rows(40, model="mine"), ("native", "translate"), "verify", "policy.fallback=false"
    )

    def learned_from(**settings):
        shutil.rmtree(root / "router", ignore_errors=True)
        for route in trained.saved.trained_on["routes"].values():
            route["settings"] = {"id": "my-id", "max_tokens": 99, "temperature": 0.5} | settings
        return write_router(root, trained)

    ask(root, learned_from())
    assert (server.requests[-1].body["max_tokens"], server.requests[-1].body["temperature"]) == (99, 0.5)
    with pytest.raises(UserError, match=r"learned from other.*\+models\.mine\.id=ID"):
        ask(root, learned_from(id="other"))
    with pytest.raises(UserError, match="text that a config would run"):
        ask(root, learned_from(extra_body={"user": "${oc.env:HOME}"}))
