"""No call is bought twice, and a side experiment hides nothing."""

import shutil
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given
from hypothesis import strategies as st

from polyroute import Endpoint, Question, Response, UserError
from polyroute.chat.calls import Call, Reply
from polyroute.datasets.local import FileDataset
from polyroute.generation.runner import Job
from polyroute.generation.strategies import Instructed
from polyroute.records import Example, Reference
from polyroute.routes import Route
from polyroute.store import Header, Store
from polyroute.table import Table, columns_of
from tests.conftest import read_rows, write_rows
from tests.released.plugin import Twice
from tests.server import Server, completion
from tests.toy import strategy

RELEASE = Path(__file__).parents[1] / "released" / "1"


def examples(count, language="de", prefix=""):
    questions = (Question(f"Frage {n}?", language, "number") for n in range(count))
    return [Example(f"{prefix}{n}", question, Reference("7")) for n, question in enumerate(questions)]


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


@pytest.fixture
def generate(server, store):
    """Runs a job, and returns the number of requests that the server got."""

    def run(asked, asking="translate", dataset="d", samples=1, url=None, **settings):
        endpoint = Endpoint(
            **{"id": "m", "name": "m", "provider": {"base_url": url or server.url}, **settings}
        )
        by_language = {
            code: [e for e in asked if e.question.language == code]
            for code in {e.question.language for e in asked}
        }
        before = len(server.requests)
        Job(
            store,
            endpoint,
            strategy(asking) if isinstance(asking, str) else asking,
            dataset,
            by_language,
            samples,
        ).run()
        return len(server.requests) - before

    return run


def chosen(store, *setups, strategies=None, model="m", dataset="d"):
    """Each chosen shard's responses by id."""
    shards = store.select(model, dataset, setups, strategies)
    return {place: {key: row[1] for key, row in shard.read().rows.items()} for place, shard in shards.items()}


def test_a_calls_key_is_pinned():
    """If this fails, users would buy every stored call again."""
    settings = Endpoint(id="m", provider={"base_url": "http://127.0.0.1/v1"}).settings()
    assert settings == {"id": "m", "max_tokens": 4096, "temperature": 0.0, "logprobs": False}
    call = Call.of("Wie viel ist 2 + 2?")
    assert call.key(settings) == "1f9e88afaa862670d33e0e8b51cb42a3"
    others = [{"sample": 2}, {"repeat": 1}, {"top_logprobs": 5}, {"max_tokens": 5}]
    assert len({call.key(settings), *(replace(call, **change).key(settings) for change in others)}) == 5


class Moved(Instructed):
    """Translate, as a class of another name in another module."""


@pytest.mark.parametrize(
    "change", ["ids", "question_en", "dataset", "another task's line", "class", "model name"]
)
def test_what_does_not_change_a_prompt_buys_nothing(generate, store, change):
    assert generate(examples(3)) == 3
    arguments = {
        "ids": {"asked": examples(3, prefix="q")},
        "question_en": {"asked": [replace(e, reference=Reference("7", "Question?")) for e in examples(3)]},
        "dataset": {"dataset": "renamed"},
        "another task's line": {"asking": strategy("translate", "+strategy.wordings.de.span=Copy it.")},
        "class": {"asking": Moved(**strategy("translate").model_dump())},
        "model name": {"name": "renamed"},
    }[change]
    assert generate(**{"asked": examples(3), **arguments}) == 0
    place = {"model": arguments.get("name", "m"), "dataset": arguments.get("dataset", "d")}
    found = chosen(store, **place)["translate", "de"]
    assert all(found[example.id].text == "Answer: 7" for example in arguments.get("asked", examples(3)))
    assert sum(len(list(shard.paid())) for shard in store.shards()) == 3


def test_another_name_at_another_endpoint_is_another_model(generate):
    generate(examples(2))
    with Server() as other:
        generate(examples(2), name="other", url=other.url)
        generate(examples(2, prefix="q"), url=other.url)
    assert len(other.requests) == 2


def test_strategies_share_the_calls_that_they_have_in_common(generate):
    assert (generate(examples(2), "translate"), generate(examples(2), "prompt_routing")) == (2, 2)


def test_samples_are_bought_once_each_under_their_own_seeds(generate, server, store):
    assert (generate(examples(1), seed=5), generate(examples(1), samples=3, seed=5)) == (1, 2)
    assert sorted(request.body["seed"] for request in server.requests) == [5, 6, 7]
    assert sorted(name for name, _ in chosen(store)) == ["translate", "translate@2", "translate@3"]


def test_a_strategy_that_repeats_a_prompt_gets_a_new_reply_each_time(generate, server, store):
    server.script("a long reply", "short")
    assert generate(examples(1), Twice(name="twice")) == 2
    assert generate(examples(1, prefix="q"), Twice(name="twice")) == 0
    assert chosen(store)["twice", "de"]["q0"].text == "short"


@pytest.mark.parametrize("name", ["native", "self_translate", "prompt_routing"])
def test_the_calls_of_format_1_are_found_by_their_content(generate, store, name):
    shutil.copytree(RELEASE / "generated", store.folder)
    asked = FileDataset(name="toy", path=RELEASE / "questions.jsonl").load()["de"]
    model = {"name": "llama", "id": "meta-llama/Llama-3.3-70B-Instruct"}
    assert generate([replace(e, id=f"new-{e.id}") for e in asked], name, "copy", **model) == 0
    old, new = (chosen(store, model="llama", dataset=dataset)[name, "de"] for dataset in ("toy", "copy"))
    for key, response in old.items():
        found = new[f"new-{key}"]
        assert (found.text, found.steps, found.tokens) == (response.text, response.steps, response.tokens)
        assert found.cost == pytest.approx(response.cost)


def test_the_servers_message_is_stored_untouched_with_its_host(generate, server, store):
    body = completion("<reasoning>inline</reasoning>7", reasoning_content="apart", odd=[1]) | {
        "provider": "Hoster"
    }
    server.script(body)
    generate(examples(1))
    [shard] = store.shards()
    assert [line["reply"] for line in read_rows(shard.path) if "call" in line] == [body]
    response = chosen(store)["translate", "de"]["0"]
    assert (response.text, response.reasoning, response.host) == ("7", "apart\n\ninline", "Hoster")


@given(st.lists(st.text(min_size=1).map(str.strip), min_size=1, max_size=3), st.integers(0, 900))
def test_a_file_of_calls_cut_anywhere_gives_a_whole_response_or_none(texts, lost):
    [example], response = examples(1), Response("changed by the strategy", prompt_tokens=1)
    with TemporaryDirectory() as folder:
        shard = Store(Path(folder)).shard(Header("m", "d", "s", "de", {"id": "m"}))
        calls = [(Call.of(str(n)), Reply(completion(text))) for n, text in enumerate(texts)]
        with shard.writer() as writer:
            for call, reply in calls:
                writer.add_call(call.key({}), call, reply)
            writer.add(example, response, [(call.key({}), reply) for call, reply in calls])
        header, _, rest = shard.path.read_bytes().partition(b"\n")
        shard.path.write_bytes(header + b"\n" + rest[: max(0, len(rest) - lost)])
        assert shard.read().rows == ({"0": (example, response)} if lost <= 1 else {})
        assert shard.index().response_to(example) == (response if lost <= 1 else None)


def test_a_run_at_another_temperature_hides_nothing_and_can_be_picked(generate, server, store, caplog):
    for name in ("native", "translate"):
        generate(examples(4), name)
    server.script("warm")
    generate(examples(3), "translate", temperature=0.7)
    assert {responses["0"].text for responses in chosen(store).values()} == {"Answer: 7"}
    assert (
        "Using temperature-0.0 (4 responses)" in caplog.text
        and "setups=[m/translate:temperature-0.7]" in caplog.text
    )
    picked = chosen(store, "m/translate:temperature-0.7")
    assert [picked[name, "de"]["0"].text for name in ("native", "translate")] == ["Answer: 7", "warm"]
    assert list(chosen(store, "temperature-0.7")) == [("translate", "de")]
    with pytest.raises(UserError, match=r"no stored setup of translate.*temperature-0\.7"):
        chosen(store, "translate:temperature-9")


def test_among_equally_full_setups_a_route_takes_its_latest(generate, server, store, caplog):
    for name in ("native", "translate"):
        generate(examples(20), name)
    server.script("warm")
    generate(examples(19), "translate", temperature=0.7)
    assert [chosen(store)[name, "de"]["0"].text for name in ("native", "translate")] == ["Answer: 7", "warm"]
    assert "Using temperature-0.7 (19 responses). Left out: temperature-0.0 (20 responses)" in caplog.text
    assert generate(examples(20), "translate") == 0
    caplog.clear()
    [shard] = store.select("m", "d", strategies=["translate"], quiet=True).values()
    assert shard.header.settings["temperature"] == 0 and not caplog.text


def test_samples_that_are_routes_together_share_their_settings(generate, server, store):
    server.script("warm")
    generate(examples(2), "native", samples=3, temperature=0.7)
    server.script("cold")
    generate(examples(2), "native")
    found = chosen(store, strategies=["native", "native@2", "native@3"])
    assert [responses["0"].text for responses in found.values()] == ["warm"] * 3


def test_a_small_trial_of_a_wording_is_left_out_until_it_is_complete(generate, server, store):
    both, trial = examples(20) + examples(20, "sw"), strategy("translate", "strategy.instruction=Hi")
    generate(both)
    server.script("new")
    generate(examples(20), trial)
    assert {responses["0"].text for responses in chosen(store).values()} == {"Answer: 7"}
    assert chosen(store, "translate:wording-2")["translate", "de"]["0"].text == "new"
    generate(both, trial)
    assert {responses["0"].text for responses in chosen(store).values()} == {"new"}


def test_questions_that_left_a_users_file_are_no_longer_used(generate, store, tmp_path):
    def run(name, numbers, texts=None, prefix="", names=("native", "translate")):
        rows = [
            {
                "id": f"{prefix}{n}",
                "language": "de",
                "question": (texts or {}).get(n, f"Frage {n}?"),
                "answer": 7,
            }
            for n in numbers
        ]
        asked = FileDataset(name="d", path=write_rows(tmp_path / name, rows)).load()["de"]
        Store(store.folder, {"d": (tmp_path / name, asked)}).list_questions("m", "d")
        bought = sum(generate(asked, each) for each in names)
        return bought, sorted(chosen(store)["translate", "de"])

    assert run("a.jsonl", range(6)) == (12, list("012345"))
    assert run("trial.jsonl", range(2)) == (0, list("012345"))
    assert run("a.jsonl", range(5), {4: "Neu?"}, names=["native"]) == (1, list("0123"))
    assert run("a.jsonl", range(6)) == (0, list("012345"))
    assert run("copy.jsonl", range(5), prefix="q") == (0, ["q0", "q1", "q2", "q3", "q4"])


def test_a_file_of_one_language_retires_no_other(generate, store, tmp_path):
    german, swahili = examples(6), examples(4, "sw")
    generate(german + swahili)
    assert Store(store.folder, {"d": (tmp_path / "de.csv", german[:5])}).list_questions("m", "d") == 1
    assert {language: len(rows) for (_, language), rows in chosen(store).items()} == {"de": 5, "sw": 4}


def test_wordings_that_are_given_one_language_at_a_time_are_one_setup(generate, store):
    for code in ("de", "sw"):
        generate(examples(2, code), strategy("native", f"+strategy.wordings.{code}.instruction=Go"))
    assert sorted(chosen(store)) == [("native", "de"), ("native", "sw")]


def test_a_larger_run_in_other_languages_does_not_hide_what_the_routes_share(generate, store):
    for name in ("native", "translate"):
        generate(examples(2), name)
    generate(examples(9, "sw"), "native", temperature=0.7)
    assert sorted(chosen(store, strategies=["native", "translate"])) == [
        ("native", "de"),
        ("translate", "de"),
    ]


def test_all_routes_are_graded_by_the_latest_golds(generate, store):
    [example] = examples(1)
    generate([replace(example, reference=Reference("7", alternatives=("8",)))], "native")
    generate([replace(example, reference=Reference("7", alternatives=("9",)))], "translate")
    routes = [Route.parse(name, "m") for name in ("native", "translate")]
    [rows] = Table.read(columns_of(store, "d", routes), "de").rows
    assert [found.reference.golds for found, _ in rows] == [("7", "9")] * 2


def test_a_corrected_gold_in_a_continued_file_is_not_counted_as_paid_again(generate, store):
    generate(examples(2))
    corrected = [replace(example, reference=Reference("8")) for example in examples(2)]
    assert generate(corrected, strategy("translate", "+strategy.wordings.de.span=Copy it.")) == 0
    [shard] = store.shards()
    assert (len(list(shard.paid())), shard.read().rows["0"][0].reference.answer) == (2, "8")


def test_one_reply_without_probabilities_fails_alone(generate, server, store):
    letter = {"token": "7", "logprob": -0.1}
    body = completion("7")
    body["choices"][0]["logprobs"] = {"content": [{**letter, "top_logprobs": [letter]}]}
    server.script(body, completion("", "length"), body)
    generate(examples(4), "direct", provider={"base_url": server.url, "concurrency": 1})
    assert sorted(chosen(store)["direct", "de"]) == ["0", "2", "3"]
