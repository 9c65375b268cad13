import pickle
import random
import tracemalloc
from dataclasses import replace

import orjson

from polyroute.base.pieces import shared_pieces
from polyroute.datasets.examples import PREVIEW_ROWS
from polyroute.exchange.importer import import_responses
from polyroute.records import Question, canonical_request
from polyroute.rows.layout import Layout
from polyroute.store import Store

PROMPT = " ".join(f"Rule {number} says where a ticket of that kind belongs." for number in range(400))


def request(number):
    system = {"role": "system", "content": f"Customer {number}. {PROMPT}"}
    return {"model": "big", "messages": [system, {"role": "user", "content": f"注文 {number} が届きません"}]}


def test_pieces_give_the_text_back():
    chance = random.Random(0)
    for _ in range(100):
        text = "".join(chance.choices("ab.,\n 語😀\ud800", chance.choices(range(1, 999), k=9), k=3000))
        assert "".join(shared_pieces(text)) == text


def test_a_long_request_reads_as_it_was_given():
    text = 50 * PROMPT
    question = Question("Why?", "en", "open", request=text)
    assert question.request == text and question != replace(question, request=f"{text}.")
    assert {question} == {replace(question), pickle.loads(pickle.dumps(question))}
    assert orjson.loads(orjson.dumps(question))["request"] == text


def test_an_import_holds_a_repeated_prompt_once(tmp_path):
    store, layout = Store(tmp_path / "store"), Layout(values={"use": "tickets"})

    def peak_of_import(name, count):
        rows = [{"request": request(each), "response": "shipping", "language": "ja"} for each in range(count)]
        (log := tmp_path / f"{name}.jsonl").write_bytes(b"\n".join(map(orjson.dumps, rows)))
        tracemalloc.start()
        import_responses(log, store, layout)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak

    peak_of_import("warm_up", 1)
    short, long = peak_of_import("short", PREVIEW_ROWS), peak_of_import("long", 2 * PREVIEW_ROWS)
    assert (long - short) / PREVIEW_ROWS < len(PROMPT) / 4
    [shard] = store.shards(None, "long")
    stored = [example.question.request for example, _ in shard.read().rows.values()]
    assert stored == [canonical_request(request(number)) for number in range(2 * PREVIEW_ROWS)]
