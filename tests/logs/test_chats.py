"""Importing an application's log: chat requests and completions, with no id, language, gold or task."""

import json
import re

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from polyroute import Project, UserError, load_responses
from polyroute.datasets.local import FileDataset, Recorded
from polyroute.exchange.importer import import_responses
from polyroute.records import canonical_request
from polyroute.rows.detection import detected_languages
from polyroute.rows.layout import Layout
from polyroute.store import Store
from tests.conftest import write_rows
from tests.exchange.test_export import export

TICKETS = {
    "de": "Ich habe die Rechnung doppelt bezahlt und möchte mein Geld zurück.",
    "es": "Mi pedido todavía no ha llegado y nadie responde a mis correos.",
    "zh": "我的订单还没有到，请帮我查一下物流信息，谢谢。",
    "sw": "Sijapokea bidhaa niliyoagiza wiki iliyopita, tafadhali nisaidie.",
}
SYSTEM = {"role": "system", "content": "You sort support tickets. Reply with the ticket's topic only."}
MESSAGES = [SYSTEM, {"role": "user", "content": TICKETS["de"]}]
REQUEST = {"model": "dear", "messages": MESSAGES, "temperature": 0.2}
ANSWER = {"role": "assistant", "content": "refund"}
USAGE = {"prompt_tokens": 31, "completion_tokens": 2}
CHOICES = [{"message": ANSWER, "finish_reason": "stop"}]
COMPLETION = {"id": "chatcmpl-1", "model": "dear-2025", "choices": CHOICES, "usage": USAGE}


def chat(text, reply="refund", system=SYSTEM, **more):
    return {
        "model": "dear",
        "messages": [system, {"role": "user", "content": text}],
        "completion": reply,
        **more,
    }


def imported(folder, table, columns=None, **values):
    """The stored rows, after importing a file, a DataFrame or a list of rows."""
    table = write_rows(folder / "tickets.jsonl", table) if isinstance(table, list) else table
    store = Store(folder / "store")
    import_responses(table, store, Layout(columns=columns or {}, values=values))
    return [(shard.header, *row) for shard in store.shards() for row in shard.read().rows.values()]


def questions(rows):
    return [example.question for _, example, _ in rows]


SHAPES = {
    "objects": {"request": {**REQUEST, "stream": False, "api_key": "sk-1"}, "response": COMPLETION},
    "flat": {**REQUEST, "completion": "refund", "usage": USAGE, "category": "refund", "context": {"a": 1}},
    "texts": {"request": json.dumps(REQUEST), "response": json.dumps(COMPLETION)},
    "merged": {**COMPLETION, **REQUEST},
    "batch": {"body": REQUEST, "response": {"status_code": 200, "body": COMPLETION}, "error": None},
    "conversation": {**REQUEST, "messages": [*MESSAGES, ANSWER], **USAGE},
    "both": {**REQUEST, "messages": [*MESSAGES, ANSWER], "response": COMPLETION},
    "trace": {
        "provided_model_name": "dear",
        "input": MESSAGES,
        "output": ANSWER,
        "model_parameters": {"temperature": "0.2", "max_tokens": "Infinity"},
        "usage_details": {"input": 31, "output": 2},
    },
    "encoded twice": {
        "request": json.dumps(json.dumps(REQUEST)),
        "output": json.dumps(json.dumps(COMPLETION)),
    },
    "langchain": {
        **REQUEST,
        "messages": [
            {"type": "system", "content": SYSTEM["content"], "id": "1"},
            {"lc": 1, "type": "constructor", "kwargs": {"type": "human", "content": TICKETS["de"]}},
        ],
        "output": {"type": "ai", "content": "refund"},
        **USAGE,
    },
    "ollama": {
        **REQUEST,
        "output": {
            "model": "d",
            "response": "refund",
            "done": True,
            "prompt_eval_count": 31,
            "eval_count": 2,
        },
    },
    "columns": {
        "model": "dear",
        "system_prompt": SYSTEM["content"],
        "prompt": TICKETS["de"],
        "temperature": 0.2,
        "reply": "refund",
        "input_tokens": 31,
        "output_tokens": 2,
    },
    "anthropic": {
        "request": {**REQUEST, "system": SYSTEM["content"], "messages": MESSAGES[1:]},
        "response": {
            "role": "assistant",
            "content": [{"type": "text", "text": "refund"}],
            "usage": {"input_tokens": 11, "cache_read_input_tokens": 20, "output_tokens": 2},
        },
    },
    "responses": {
        "request": {
            "model": "dear",
            "instructions": SYSTEM["content"],
            "input": TICKETS["de"],
            "temperature": 0.2,
        },
        "response": {
            "object": "response",
            "output": [{"type": "message", "content": [{"type": "output_text", "text": "refund"}]}],
            "usage": {"input_tokens": 31, "output_tokens": 2},
        },
    },
    "stream": {
        "request": REQUEST,
        "response": [
            *({"choices": [{"delta": {"content": part}}]} for part in ("re", "fund")),
            {"choices": [], "usage": USAGE},
        ],
    },
}


@pytest.mark.parametrize("form", ["jsonl", "csv", "frame", "normalized"])
@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_of_log_gives_the_same_request_and_reply(tmp_path, shape, form):
    table = [SHAPES[shape]]
    if form == "csv":
        pd.DataFrame(table).to_csv(table := tmp_path / "tickets.csv")
    elif form != "jsonl":
        table = pd.DataFrame(table) if form == "frame" else pd.json_normalize(table)
    [(header, example, response)] = imported(tmp_path, table)
    name = "tickets" if form in ("jsonl", "csv") else "log"
    assert header.identity[:4] == ("dear", name, "as_is", "de")
    assert json.loads(example.question.request) == {"messages": MESSAGES, "temperature": 0.2}
    assert (example.question.text, example.question.category) == (TICKETS["de"], None)
    assert (response.text, response.prompt_tokens, response.completion_tokens) == ("refund", 31, 2)


def test_a_column_that_is_no_number_is_named_with_its_override(tmp_path):
    with pytest.raises(UserError, match=r"not '120ms'. .* columns.latency=\[\]"):
        imported(tmp_path, [chat(TICKETS["de"], latency="120ms")])


def test_turns_parts_and_tool_calls_stay_in_the_request(tmp_path):
    call = {"id": "c", "type": "function", "function": {"name": "order", "arguments": '{"n": 7}'}}
    parts = [{"type": "text", "text": "Ja"}, {"type": "image_url", "image_url": {"url": "data:,"}}]
    messages = [
        *MESSAGES,
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": "The order was paid twice."},
        {"role": "user", "content": parts},
    ]
    row = {"model": "m", "messages": messages, "response": {"role": "assistant", "tool_calls": [call]}}
    [(_, example, response)] = imported(tmp_path, [row])
    question = example.question
    assert (question.text, question.language, question.task) == ("Ja", "de", "tools")
    assert json.loads(question.request)["messages"] == messages
    assert json.loads(response.text) == {"tool_calls": [{"name": "order", "arguments": {"n": 7}}]}


def test_settings_as_a_spreadsheet_holds_them(tmp_path):
    cells = {"max_tokens": "1,500", "temperature": "0,2", "top_p": "n/a", "seed": "7.0", "stop": "['a']"}
    more = {"response_format": "json_object", "parallel_tool_calls": "FALSE", "tools": ""}
    [question] = questions(imported(tmp_path, [chat(TICKETS["de"], **cells, **more)]))
    settings = {
        "max_tokens": 1500,
        "temperature": 0.2,
        "seed": 7,
        "stop": ["a"],
        "parallel_tool_calls": False,
    }
    form = {"response_format": {"type": "json_object"}}
    assert json.loads(question.request) == {"messages": MESSAGES, **settings, **form}


def test_a_request_keeps_the_order_of_a_schemas_properties():
    schema = {"type": "object", "properties": {"why": {}, "topic": {}}}
    text = canonical_request({"user": "u", "temperature": 0.0, "response_format": schema, "seed": None})
    assert text == '{"response_format":{"properties":{"why":{},"topic":{}},"type":"object"},"temperature":0}'


@pytest.mark.parametrize(
    ("replies", "more", "task", "labels"),
    [
        (["Billing", "billing.", "billing", "refund"] * 3, {}, "label", ("billing", "refund")),
        (['```json\n{"error": "none", "content": "x"}\n```', {"topic": "refund"}], {}, "json", ()),
        (['{"text": "Haus", "usage": "daily", "choices": ["a"]}', {}], {}, "json", ()),
        ([0, 1, 0, 1], {}, "label", ("0", "1")),
        (["not an object"], {"response_format": {"type": "json_object"}}, "json", ()),
        ([f"Kunde {n}" for n in range(12)], {}, "open", ()),
        (["Das tut mir leid, ich kümmere mich darum."] * 5, {}, "open", ()),
    ],
)
def test_the_task_follows_from_the_requests_and_replies(tmp_path, caplog, replies, more, task, labels):
    caplog.set_level("INFO")
    rows = imported(tmp_path, [chat(TICKETS["de"], reply, **more) for reply in replies])
    assert len(rows) == len(replies) and {(q.task, q.options) for q in questions(rows)} == {(task, labels)}
    assert f"their task is {task}. For another, set values.task" in caplog.text


def test_each_job_of_an_application_has_its_own_task(tmp_path):
    writing = {"role": "system", "content": "Draft a reply."}
    rows = [chat(TICKETS["de"], reply) for reply in ("billing", "refund") * 10]
    rows += [chat(TICKETS["de"], f"Das tut uns leid, Kunde Nummer {n}.", writing) for n in range(20)]
    assert [q.task for q in questions(imported(tmp_path, rows))] == ["label"] * 20 + ["open"] * 20


def test_importing_again_corrects_the_task_labels_and_ignored_fields_at_no_cost(tmp_path):
    rows = [chat(TICKETS["de"], cost=0.5)]
    imported(tmp_path, rows)
    [question] = questions(imported(tmp_path, rows, options=["(1) refund", "(2) other"]))
    assert (question.task, question.options) == ("label", ("(1) refund", "(2) other"))
    for given_as in ("why, meta.time", ["why", "meta.time"]):
        [question] = questions(imported(tmp_path, rows, task="json", ignored_fields=given_as))
        assert (question.task, question.ignored_fields) == ("json", ("why", "meta.time"))
    assert [bill.cost for bill in Store(tmp_path / "store").shards()[0].paid()] == [0.5]


@settings(max_examples=25)
@given(st.lists(st.lists(st.sampled_from(["a", "b", "c"]), min_size=1, max_size=4), min_size=1, max_size=3))
def test_repeats_are_rows_of_their_own_and_no_file_adds_any_twice(tmp_path_factory, days):
    folder = tmp_path_factory.mktemp("days")
    for replies in days * 2:
        rows = imported(folder, [chat("Hallo", reply) for reply in replies], language="de", task="label")
    expected = [reply for reply in "abc" for _ in range(max(day.count(reply) for day in days))]
    assert sorted(response.text for _, _, response in rows) == expected


def test_models_that_got_the_same_request_share_its_id_as_does_the_log_as_a_dataset(tmp_path):
    rows = [chat(text, model=model) for model in ("dear", "cheap") for text in [*TICKETS.values()] * 2]
    stored = imported(tmp_path, rows)
    ids = [
        {example.id for header, example, _ in stored if header.model == name} for name in ("dear", "cheap")
    ]
    assert ids[0] == ids[1] and len(ids[0]) == 8
    from_file = FileDataset(name="tickets", path=tmp_path / "tickets.jsonl").load()
    assert Recorded(name="tickets").opened(tmp_path / "store").load() == from_file


def test_a_second_models_log_is_read_as_the_first_was(tmp_path):
    texts = [TICKETS["es"], "ok", "ok", "ok"]
    imported(tmp_path, list(map(chat, texts, ["billing", "refund"] * 2)), ignored_fields="why")
    rows = imported(tmp_path, [chat("ok", "I would say that it is a refund.", model="cheap")])
    cheap, *dear = (example for _, example, _ in rows)
    assert cheap in dear and (cheap.question.language, cheap.question.task) == ("es", "label")


def test_short_texts_lean_to_the_logs_languages_and_a_template_does_not_count():
    odd = {
        "Rechnung falsch": "de",
        "退款": "zh",
        "Gracias": "es",
        "Miten voin palauttaa tämän tuotteen?": "fi",
    }
    expected = {f"{text} ({n})": code for code, text in TICKETS.items() for n in range(5)} | odd
    assert detected_languages(list(expected)) == list(expected.values())
    template = "Please read the following customer message and tell me which team should handle it:\n"
    assert detected_languages([template + text for text in expected]) == list(expected.values())
    assert detected_languages([TICKETS["es"], "12345"]) == ["es", "und"]


PASSAGE = "Returns are free within thirty days. The refund goes to the card that was used for the order. " * 4


@pytest.mark.parametrize(
    "template",
    [
        f"Context: {PASSAGE}\n\nQuestion: {{}}\nAnswer briefly.",
        f"{{}}\n\n{PASSAGE}",
        "{}\n```\nTypeError: unsupported operand type for the sum of int and NoneType\n```",
        '<div style="font-family: Arial, sans-serif; background-color: white">{}</div>',
    ],
)
def test_the_language_is_that_of_the_persons_own_words(template):
    tickets = TICKETS | {"en": "Where is the parcel that I ordered last week?"}
    assert [detected_languages([template.format(text)])[0] for text in tickets.values()] == list(tickets)
    assert detected_languages([TICKETS["es"].upper() + " Gracias"]) == ["es"]


def test_a_few_odd_rows_are_counted_and_named_and_many_are_refused(tmp_path, caplog):
    good = [chat(TICKETS["de"], language="de") for _ in range(6)]
    odd = [chat("?", language="n/a"), {"model": "embedder", "input": [1, 2]}, {"messages": '[{"role": "us'}]
    failed = {"messages": MESSAGES, "response": {"error": {"message": "Too many", "type": "rate_limit"}}}
    assert len(imported(tmp_path, [*good, *odd, {**failed, "model": "dear"}])) == 6
    assert "Left out 3 of 10 rows: line 7 ('n/a'), line 8, line 9" in caplog.text
    with pytest.raises(UserError, match=r"line 2: 'n/a' is not a language.*values\.language=auto"):
        imported(tmp_path, [good[0], *odd])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"messages": MESSAGES, "completion": "x"}], r"no column 'model'.*values\.model=VALUE"),
        ([{**REQUEST, "said": "x"}], r"no column 'response' among .*said.*columns\.response=NAME"),
        ([{"chat": MESSAGES, "said": "x"}], r"columns\.question=NAME.*OpenAI messages"),
        ([{**REQUEST, "response": {"candidates": [{"content": "x"}]}}], r"columns\.response=NAME\.PART"),
        ([{**REQUEST, "response": "ChatCompletion(id='1', choices=[])"}], "model_dump_json"),
        ([{**REQUEST, "messages": [SYSTEM], "response": "x"}], "no text from the user"),
        ([{**REQUEST, "messages": [SYSTEM, {"content": "x"}], "response": "x"}], "has no 'role'"),
        ([chat("Hallo", id=1), chat("Hallo", "other", id=1)], r"columns\.id=\[\]"),
        ([chat("Hallo", temperature="warm")], "'temperature' must be a number, not 'warm'"),
        ([chat("Hallo", task="triage")], r"columns\.task=\[\]"),
    ],
)
def test_a_message_names_the_cause_and_the_fix(tmp_path, rows, message):
    with pytest.raises(UserError, match=message):
        imported(tmp_path, rows)


def test_an_errors_text_is_no_reply_and_a_reply_is_not_its_own_gold(tmp_path):
    rows = [
        {**REQUEST, "answer": "Bad Gateway", "status_code": 502},
        {**REQUEST, "answer": "7", "error": None},
    ]
    [(_, example, response)] = imported(tmp_path, rows, {"response": "answer"})
    assert (response.text, example.reference.golds) == ("7", ())


KEYS = st.sampled_from(
    [
        *("role", "content", "messages", "choices", "message", "delta", "text", "type", "usage", "body"),
        *("input_tokens", "cache_read_input_tokens", "status_code", "error", "model", "input", "output"),
        *("object", "system", "tool_calls", "response_format", "temperature"),
    ]
)
VALUES = st.recursive(
    st.sampled_from([None, "", "user", "assistant", "response", '{"role":', 7, 2**70, 0.5, ANSWER, USAGE]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)


@given(st.dictionaries(KEYS, VALUES, max_size=2), st.dictionaries(KEYS, VALUES, max_size=2), VALUES)
def test_any_row_is_imported_or_refused_with_a_message(tmp_path_factory, beside, within, reply):
    folder = tmp_path_factory.mktemp("any")
    row = {**beside, "request": {**REQUEST, **within}, "response": reply}
    try:
        rows = imported(folder, [row], language="de")
    except UserError as error:
        assert "line 1" in str(error)
    else:
        assert all(json.loads(question.request)["messages"] for question in questions(rows))


@pytest.mark.parametrize("end", [b"\n", b""])
def test_traffic_imports_with_its_audits_around_a_row_torn_anywhere(tmp_path, caplog, end):
    place = {"model": "m", "dataset": "traffic", "strategy": "native", "language": "zh", "task": "json"}
    extra = {"request": {"messages": MESSAGES}, "system": "other", "confidence": 0.5, "router": "r"}
    first, torn, last = (
        json.dumps(
            {"id": n, **place, "question": "退款", "response": "{}", "audited": n == 2, **extra},
            ensure_ascii=False,
        ).encode()
        for n in range(3)
    )
    for size in [*range(1, len(torn), 31), torn.index("退".encode()) + 1]:
        (tmp_path / "a.jsonl").write_bytes(first + b"\n" + torn[:size] + end + last + b"\n" + torn[:size])
        rows = imported(tmp_path / str(size), tmp_path / "a.jsonl")
        assert [(e.id, e.reference.audited) for _, e, _ in rows] == [("0", False), ("2", True)]
    assert questions(rows)[0].request == canonical_request({"messages": MESSAGES})
    assert "in line 2" in caplog.text


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet", "xlsx"])
def test_an_export_keeps_the_request_and_the_audit(tmp_path, suffix):
    imported(tmp_path, [chat(TICKETS["de"], '{"a": 1}')], ignored_fields=["a"])
    traffic = {
        "model": "m",
        "dataset": "t",
        "strategy": "native",
        "question": "Hallo",
        "response": "x",
        "audited": False,
    }
    stored = imported(tmp_path, [traffic])
    file = export(Store(tmp_path / "store"), tmp_path / f"out.{suffix}")
    assert imported(tmp_path / "copy", file) == stored and len(stored) == 2


def test_the_import_ends_with_the_command_that_replays_the_log(root):
    frame = pd.DataFrame([chat(text, reply) for text in TICKETS.values() for reply in ("billing", "refund")])
    text = str(Project(root).import_responses(frame, "values.dataset=tickets"))
    assert "de 2, es 2, zh 2, sw 2" in text and re.search(r"label-\w+ +8 +label", text)
    assert " strategy=as_is dataset=tickets " in text.splitlines()[-1]


def test_a_system_prompt_from_python_is_stored_as_it_was_given(tmp_path):
    row = {"model": "m", "question": "Was kostet das?", "language": "de", "response": "3"}
    prompt = "Quote prices as ${amount}."
    Project(tmp_path).import_responses(
        write_rows(tmp_path / "log.jsonl", [row]), values={"system_prompt": prompt}
    )
    [request] = load_responses(tmp_path)["request"]
    assert json.loads(request)["messages"][0]["content"] == prompt
