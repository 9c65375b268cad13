"""Models, samples, dependent routes and a plugin's task, from generate to a live decision."""

import json
import random
import re

import numpy as np
import pandas as pd
import pytest

from polyroute import Endpoint, Router, UserError
from polyroute.routes import Route
from polyroute.store import Store
from polyroute.table.needs import askable
from tests import toy
from tests.conftest import latest, run_cli, succeed, write_rows
from tests.server import Server

QUICK = ["classifier=linear", "split=paper", "split.train_share=0.6", "policy.fallback=false", "jobs=1"]


def model(name, server):
    return [
        "model=custom",
        f"model.name={name}",
        f"model.id={name}",
        "provider=vllm",
        f"provider.base_url={server.url}",
    ]


def file(root, rows):
    return ["dataset=file", "dataset.name=toy", f"dataset.path={write_rows(root / 'questions.jsonl', rows)}"]


def endpoint(name, server, **settings):
    return Endpoint(id=name, provider={"base_url": server.url, "retries": 0}, **settings)


def solver(accuracy):
    """Adds the question's numbers, as a judge always can. Its mistakes hedge, and are the same for a seed."""

    def reply(request):
        a, b = map(int, re.findall(r"\d+", re.search(r"(?:Anna|Ana) .*", request.prompt)[0]))
        chance = random.Random(f"{request.prompt}{request.body.get('seed')}")
        if "Response 1" in request.prompt or chance.random() < accuracy:
            return f"We add them up.\nAnswer: {a + b}"
        return f"Maybe, I am not sure.\nAnswer: {a + b + chance.randint(1, 9)}"

    return reply


def predictions(root):
    return pd.read_parquet(latest(root, "train", "predictions.parquet"))


def question_of(row, rows):
    return next(each["question"] for each in rows if (each["id"], each["language"]) == (row.id, row.language))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("native", ("m", "native", 1)),
        ("big/native@3", ("big", "native", 3)),
        ("org/big/a@b", ("org/big", "a@b", 1)),
    ],
)
def test_a_routes_name(name, expected):
    assert Route.parse(name, "m") == Route(name, *expected)


def test_a_route_waits_for_the_routes_that_it_reads():
    needs, wanted = ((), (), (0, 1), (2,)), np.array([[False, False, False, True]] * 3)
    asked = np.array([[1, 0, 0, 0], [1, 1, 0, 0], [1, 1, 1, 0]], bool)
    assert askable(wanted, asked, needs).argmax(axis=1).tolist() == [1, 2, 3]
    assert askable(wanted, asked, needs).sum() == 3


@pytest.mark.slow
def test_two_models_and_samples_are_trained_analysed_and_asked_each_at_its_own_provider(root, server):
    rows, routes = toy.rows(15, routes=["native"]), ["small/native", "small/native@2", "big/translate"]
    data = file(root, rows)
    with Server() as big:
        server.reply, big.reply = solver(0.5), solver(0.8)
        succeed(
            root,
            "generate",
            *model("small", server),
            *data,
            "samples=2",
            "model.seed=1",
            "model.temperature=0.7",
        )
        training = ["train", *data, f"routes=[{','.join(routes)}]", *QUICK]
        code, text = run_cli(root, *training)
        assert code == 1 and "model.name=big" in text and "strategy=translate" in text
        succeed(root, "generate", *model("big", big), *data, "strategy=translate")
        succeed(root, *training)
        assert list(json.loads(latest(root, "train", "metrics.json").read_text())["toy"]["routes"]) == routes
        assert len(pd.read_parquet(latest(root, "train", "responses.parquet"))) == 3 * len(rows)
        succeed(root, "analyze")
        assert set(routes) <= set(pd.read_csv(latest(root, "analyze", "table2_routers.csv"))["method"])

        router = Router.load(latest(root, "train", "router"))
        llms = {"small": endpoint("small", server, seed=1), "big": endpoint("big", big)}
        for row in predictions(root).itertuples():
            decision = router.ask(question_of(row, rows), llms, language=row.language)
            assert (decision.strategy, decision.answer) == (row.choice, row.answer)
        assert [{request.body["model"] for request in each.requests} for each in (server, big)] == [
            {"small"},
            {"big"},
        ]
        with pytest.raises(UserError, match="asks small and big"):
            router.ask(toy.QUESTION, llms["big"])


@pytest.mark.slow
def test_a_judge_is_asked_only_where_answers_differ_offline_and_live(root, server):
    rows, server.reply = toy.rows(15, routes=["native"]), solver(0.6)
    asking = [*model("m", server), *file(root, rows)]
    assert "Generate them first" in run_cli(root, "generate", *asking, "strategy=judge").text
    succeed(root, "generate", "-m", *asking, "strategy=native,translate,judge")
    shards = Store(root / "store").select("m", "toy")
    texts = {
        place: {key: row[1].text for key, row in shard.read().rows.items()} for place, shard in shards.items()
    }
    differ = {
        (code, key)
        for code in toy.QUESTIONS
        for key, text in texts["native", code].items()
        if text != texts["translate", code][key]
    }
    judged = [request.prompt for request in server.requests if "Response 1" in request.prompt]
    assert 0 < len(judged) == len(differ) < len(rows)
    assert {prompt.partition("Response 1:\n")[2][:2] for prompt in judged} == {"We", "Ma"}

    assert "Add that to routes" in run_cli(root, "train", *asking, "routes=[native,judge]", *QUICK).text
    training = ["train", *asking, "routes=[native,translate,judge]", *QUICK]
    succeed(root, *training)
    router = Router.load(latest(root, "train", "router"))
    for row in predictions(root).itertuples():
        decision = router.ask(question_of(row, rows), endpoint("m", server), language=row.language)
        assert (decision.answer, decision.calls) == (row.answer, row.calls)
        assert row.calls == 2 + ((row.language, row.id) in differ)

    server.script("Answer: 1")
    succeed(root, "generate", *asking, "strategy=translate", "strategy.instruction=Another")
    assert "judge lacks 45" in run_cli(root, *training).text


@pytest.mark.slow
def test_english_is_asked_once_for_all_languages_and_is_not_servable(root, server):
    rows, server.reply = toy.rows(15, routes=["native"]), solver(0.6)
    rows = [{**row, "nllb": f"{row['question_en']} ({row['language']})"} for row in rows]
    asking = [*model("m", server), *file(root, rows)]
    assert "estimated: 15 calls" in succeed(root, "generate", *asking, "strategy=english", "dry_run=true")
    succeed(root, "generate", *asking, "strategy=english")
    assert len(server.requests) == 15 and all("Anna has" in request.prompt for request in server.requests)

    own = ["generate", *asking, "strategy=pretranslated", "strategy.name=nllb"]
    succeed(root, *own, "strategy.translations.column=nllb")
    assert sum(request.prompt.endswith("(sw)") for request in server.requests) == 15
    apart = [{"id": row["id"], "language": row["language"], "question": row["nllb"]} for row in rows[1:]]
    text = succeed(root, *own, f"strategy.translations.path={write_rows(root / 'nllb.jsonl', apart)}")
    assert "1 questions lack an English version" in text and len(server.requests) == 15 + 45

    assert "english is not servable" in succeed(root, "train", *asking, "routes=[english,nllb]", *QUICK)
    with pytest.raises(UserError, match="not servable"):
        Router.load(latest(root, "train", "router")).ask(toy.QUESTION, endpoint("m", server))


@pytest.mark.slow
def test_shots_are_in_the_questions_language_are_never_tested_and_are_served(root, server):
    rows, server.reply = toy.rows(15, routes=["native"]), solver(0.6)
    asking = [*model("m", server), *file(root, rows)]
    succeed(root, "generate", *asking, "strategy.shots=2", "strategy.system=Be exact.")
    assert len(server.requests) == 13 * 3
    succeed(root, "generate", *asking, "strategy=translate")
    assert "lacks" not in succeed(root, "train", *asking, *QUICK)
    assert {"q0", "q1"}.isdisjoint(pd.read_parquet(latest(root, "train", "responses.parquet"))["id"])

    server.requests.clear()
    Router.load(latest(root, "train", "router")).ask(
        toy.QUESTIONS["sw"].format(4, 5), endpoint("m", server), language="sw"
    )
    messages = max((request.body["messages"] for request in server.requests), key=len)
    assert [message["role"] for message in messages] == ["system", *["user", "assistant"] * 2, "user"]
    assert (
        messages[1]["content"].endswith(toy.QUESTIONS["sw"].format(10, 3))
        and messages[2]["content"] == "Jibu: 13"
    )


def test_an_imported_strategy_of_two_calls_counts_two(tmp_path):
    rows = [
        {**row, "strategy": row["strategy"].replace("translate", "self_translate")} for row in toy.rows(2)
    ]
    data = toy.loader(tmp_path, rows, ("native", "self_translate")).load("toy").data
    assert data.calls.mean(axis=0).tolist() == [1, 2]


def test_without_gold_train_says_what_it_needs(tmp_path):
    rows = [{key: value for key, value in row.items() if key != "answer"} for row in toy.rows(2)]
    with pytest.raises(UserError, match="no gold answer and no score"):
        toy.loader(tmp_path, rows).load("toy")


@pytest.mark.slow
def test_a_plugins_task_goes_through_generate_train_analyze_and_router(root, server):
    def reply(request):
        assert "End with EVEN or ODD." in request.prompt
        is_even, chance = int(request.prompt.split()[-1]) % 2 == 0, random.Random(request.prompt)
        if chance.random() < 0.6:
            return f"I divided by two: {'EVEN' if is_even else 'ODD'}"
        return f"I tossed a coin: {'ODD' if is_even else 'EVEN'}"

    server.reply = reply
    rows = [
        {
            "id": n,
            "language": "de",
            "task": "parity",
            "question": f"Zahl {n}",
            "answer": ("even", "odd")[n % 2],
        }
        for n in range(50)
    ]
    plugin = "plugins=[tests.task_plugin]"
    asking = [plugin, *model("m", server), *file(root, rows)]
    succeed(root, "generate", "-m", *asking, "strategy=native,translate")
    succeed(root, "train", *asking, *QUICK)
    accuracy = json.loads(latest(root, "train", "metrics.json").read_text())["toy"]["accuracy"]
    assert accuracy["router"] == accuracy["oracle"] > max(accuracy["native"], accuracy["translate"])
    succeed(root, "analyze", plugin)
    assert pd.read_csv(latest(root, "analyze", "table8_datasets.csv"))["task"].tolist() == ["parity"]
    router = Router.load(latest(root, "train", "router"))
    assert "parity_guessed" in router.saved.features.response_columns
    responses = {"native": "I tossed a coin: ODD", "translate": "I divided by two: EVEN"}
    assert router.choose("Zahl 70", "de", responses=responses).answer == "EVEN"
    assert router.ask("Zahl 70", endpoint("m", server), language="de").answer in ("EVEN", "ODD")


@pytest.mark.slow
def test_english_takes_a_files_english_rows_and_their_gold(root, server):
    rows = [
        {"id": 1, "language": "de", "question": "Wo?", "context": "Es war in München.", "answer": "München"},
        {"id": 1, "language": "en", "question": "Where?", "context": "It was in Munich.", "answer": "Munich"},
    ]
    server.script("Answer: Munich")
    asking = ["generate", *model("m", server), *file(root, rows), "dataset.languages=de"]
    assert "lack a response of native" in succeed(root, *asking, "strategy=judge", "dry_run=true")
    succeed(root, *asking, "strategy=english")
    [request], [shard] = server.requests, Store(root / "store").shards()
    assert "It was in Munich." in request.prompt
    assert shard.read().rows["1"][0].reference.golds == ("München", "Munich")
