"""One conversation, in the shape of any API or logger, is read as the same chat request and reply."""

import json
import random

import pandas as pd
import pytest

from polyroute import UserError
from polyroute.chat.calls import Reply
from polyroute.chat.completions import completion_in
from polyroute.chat.streams import chunk, event
from polyroute.logs.rows import row_of
from polyroute.logs.traces import model_calls
from polyroute.records import canonical_request
from polyroute.rows.layout import Columns, Layout
from polyroute.rows.tables import Line
from polyroute.store import Store
from tests.chat.test_wire_format import pieces
from tests.logs.test_chats import COMPLETION, MESSAGES, REQUEST, TICKETS, chat, imported

TEXTS = ["Wo ist mein Geld?", "退款", 'a "quoted" {"role": "user"}', "zwei\nZeilen", "data: {x}"]
FUNCTION = {
    "name": "find",
    "description": "Finds.",
    "parameters": {"properties": {"a.b": {"type": "string"}}},
}


def call(id, arguments):
    function = {"name": "find", "arguments": json.dumps(arguments, ensure_ascii=False)}
    return {"id": id, "type": "function", "function": function}


def conversation(chance):
    """A system prompt, turns with tool calls and their results, and the reply."""

    def calling(turn):
        calls = [call(f"c{turn}{n}", {"a.b": chance.choice(TEXTS)}) for n in range(chance.randint(1, 3))]
        return {"role": "assistant", "content": chance.choice([None, "Moment."]), "tool_calls": calls}

    messages = [{"role": "system", "content": "Hilf."}, {"role": "user", "content": chance.choice(TEXTS)}]
    for turn in range(chance.randint(0, 2)):
        messages.append(calling(turn))
        for each in messages[-1]["tool_calls"]:
            messages.append({"role": "tool", "tool_call_id": each["id"], "content": chance.choice(TEXTS)})
    return messages, chance.choice([calling(9), {"role": "assistant", "content": "Morgen."}])


def calls_of(message):
    calls = message.get("tool_calls", [])
    return [(each["id"], each["function"]["name"], each["function"]["arguments"]) for each in calls]


def openai(messages, reply):
    request = {"model": "m", "messages": messages, "tools": [{"type": "function", "function": FUNCTION}]}
    usage = {"prompt_tokens": 40, "completion_tokens": 2}
    return {"request": request, "response": {"choices": [{"message": reply}], "usage": usage}}


def responses(messages, reply):
    def items(message):
        if message["role"] == "tool":
            result = {"call_id": message["tool_call_id"], "output": message["content"]}
            return [{"type": "function_call_output", **result}]
        said = [{"type": "message", "role": message["role"], "content": message["content"]}]
        calls = [
            {"type": "function_call", "call_id": id, "name": name, "arguments": arguments}
            for id, name, arguments in calls_of(message)
        ]
        return [{"type": "reasoning", "summary": []}, *(said if message["content"] else []), *calls]

    request = {
        "model": "m",
        "instructions": messages[0]["content"],
        "input": [item for message in messages[1:] for item in items(message)],
        "tools": [{"type": "function", **FUNCTION}],
    }
    usage = {"input_tokens": 40, "output_tokens": 2}
    return {"request": request, "response": {"object": "response", "output": items(reply), "usage": usage}}


def anthropic(messages, reply):
    def turn(message):
        if message["role"] == "tool":
            result = {"tool_use_id": message["tool_call_id"], "content": message["content"]}
            return {"role": "user", "content": [{"type": "tool_result", **result}]}
        if not (calls := calls_of(message)):
            return message
        said = [{"type": "text", "text": message["content"]}] if message["content"] else []
        used = [{"type": "tool_use", "id": id, "name": n, "input": json.loads(a)} for id, n, a in calls]
        return {"role": "assistant", "content": [*said, *used]}

    tool = {"name": "find", "description": "Finds.", "input_schema": FUNCTION["parameters"]}
    request = {"model": "m", "system": "Hilf.", "messages": list(map(turn, messages[1:])), "tools": [tool]}
    usage = {"input_tokens": 10, "cache_read_input_tokens": 30, "output_tokens": 2}
    return {"request": request, "response": {**turn(reply), "usage": usage}}


def langsmith(messages, reply):
    def dumped(message):
        kind = {"system": "System", "user": "Human", "assistant": "AI", "tool": "Tool"}[message["role"]]
        calls = [{"id": id, "name": name, "args": json.loads(a)} for id, name, a in calls_of(message)]
        own = {
            "content": message["content"],
            "tool_call_id": message.get("tool_call_id"),
            "tool_calls": calls,
        }
        return {"lc": 1, "type": "constructor", "id": ["langchain", f"{kind}Message"], "kwargs": own}

    settings = {"model": "m", "_type": "openai-chat", "stop": None, "tools": [FUNCTION]}
    usage = {"token_usage": {"prompt_tokens": 40, "completion_tokens": 2}}
    return {
        "run_type": "llm",
        "inputs": {"messages": [list(map(dumped, messages))]},
        "outputs": {"generations": [[{"text": "", "message": dumped(reply)}]], "llm_output": usage},
        "extra": {"invocation_params": settings},
    }


def genai(messages, reply):
    def in_parts(message):
        parts = [{"type": "text", "content": message["content"]}] if message["content"] else []
        if message["role"] == "tool":
            parts = [
                {"type": "tool_call_response", "id": message["tool_call_id"], "response": message["content"]}
            ]
        for id, name, arguments in calls_of(message):
            parts.append({"type": "tool_call", "id": id, "name": name, "arguments": json.loads(arguments)})
        return {"role": message["role"], "parts": parts}

    attributes = {
        "gen_ai.request.model": "m",
        "gen_ai.system_instructions": json.dumps(in_parts(messages[0])["parts"]),
        "gen_ai.input.messages": json.dumps(list(map(in_parts, messages[1:]))),
        "gen_ai.output.messages": json.dumps([in_parts(reply)]),
        "gen_ai.tool.definitions": json.dumps([{"type": "function", **FUNCTION}]),
        "gen_ai.usage.input_tokens": 40,
        "gen_ai.usage.output_tokens": 2,
    }
    return {"span_id": "s", "attributes": attributes}


def otlp(messages, reply):
    pairs = [
        {"key": key, "value": {"stringValue" if isinstance(value, str) else "intValue": str(value)}}
        for key, value in genai(messages, reply)["attributes"].items()
    ]
    spans = [{"spanId": "http", "attributes": []}, {"spanId": "s", "attributes": pairs}]
    return {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}


def openinference(messages, reply):
    attributes = {
        "openinference.span.kind": "LLM",
        "llm.model_name": "m",
        "llm.tools.0.tool.json_schema": json.dumps({"type": "function", "function": FUNCTION}),
        "llm.token_count.prompt": 40,
        "llm.token_count.completion": 2,
    }
    places = [*(f"input_messages.{n}" for n in range(len(messages))), "output_messages.0"]
    for place, message in zip(places, [*messages, reply], strict=True):
        own = {name: message.get(name) for name in ("role", "content", "tool_call_id")}
        for n, values in enumerate(calls_of(message)):
            for name, value in zip(("id", "function.name", "function.arguments"), values, strict=True):
                own[f"tool_calls.{n}.tool_call.{name}"] = value
        attributes |= {f"llm.{place}.message.{name}": value for name, value in own.items()}
    return {"attributes": attributes}


def langfuse(messages, reply):
    return {
        "traceId": "t",
        "type": "GENERATION",
        "model": "m",
        "input": json.dumps(
            [*messages, {"role": "tool", "content": {"type": "function", "function": FUNCTION}}]
        ),
        "output": json.dumps(reply),
        "modelParameters": {"temperature": 1, "top_p": 1, "frequency_penalty": 0, "presence_penalty": 0},
        "usageDetails": {"input": 8, "input_cached_tokens": 32, "output": 1, "output_reasoning_tokens": 1},
    }


def read(cells):
    [line] = model_calls([Line.of("line 1", cells)], "log")
    row = row_of(line, Columns.among(line.cells, Layout()))
    assert not row.fault and not row.dropped
    usage = row.count("prompt_tokens"), row.count("completion_tokens")
    return canonical_request(row.chat), row.cell("response"), row.cell("model"), usage


@pytest.mark.parametrize("shape", [responses, anthropic, langsmith, genai, otlp, openinference, langfuse])
def test_any_conversation_in_any_shape_reads_as_the_chat_apis(shape):
    for seed in range(40):
        messages, reply = conversation(random.Random(seed))
        expected = read(openai(messages, reply))
        assert json.loads(expected[0])["messages"] == messages and expected[2:] == ("m", (40, 2))
        assert read(shape(messages, reply)) == expected


def damaged(value, chance):
    """The value with one of its parts, at any depth, replaced by something else."""
    if not isinstance(value, list | dict) or not value or chance.random() < 0.15:
        return chance.choice([None, "", "x", 7, [], [[]], {}, [None], {"type": []}, {"role": {}}])
    key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
    copy = value.copy()
    copy[key] = damaged(value[key], chance)
    return copy


@pytest.mark.parametrize(
    "shape", [openai, responses, anthropic, langsmith, genai, otlp, openinference, langfuse]
)
def test_a_damaged_row_is_read_or_refused_with_a_message(shape):
    for seed in range(150):
        chance = random.Random(seed)
        if not isinstance(cells := damaged(shape(*conversation(chance)), chance), dict):
            continue
        try:
            for line in model_calls([Line.of("line 1", cells)], "log"):
                row = row_of(line, Columns.among(line.cells, Layout()))
                assert row.fault or all(message["role"] for message in getattr(row, "messages", []))
        except UserError as error:
            assert "no call of a model" in str(error)


@pytest.mark.parametrize(
    ("indexes", "has_ids"), [("own", True), ("same", True), ("same", False), ("none", True)]
)
def test_parallel_calls_in_a_stream_stay_apart_whatever_their_indexes(indexes, has_ids):
    for seed in range(20):
        chance = random.Random(seed)
        calls, deltas = [call(f"c{n}", {"n": chance.choice(TEXTS)}) for n in range(3)], []
        for number, each in enumerate(calls):
            index = {"index": {"own": number, "same": 0, "none": None}[indexes]}
            deltas.append({**index, "id": each["id"] if has_ids else None, "function": {"name": "find"}})
            deltas += [
                {**index, "function": {"arguments": p}} for p in pieces(each["function"]["arguments"], chance)
            ]
        chunks = [*(chunk({}, {"tool_calls": [delta]}) for delta in deltas), chunk({}, {}, "tool_calls")]
        found = Reply(completion_in(chunks)).message["tool_calls"]
        assert found == [each if has_ids else each | {"id": None} for each in calls]


def said(text, **more):
    return {
        "type": "message",
        "role": "assistant",
        "content": [{"type": "output_text", "text": text}],
        **more,
    }


ANTHROPICS_EVENTS = [
    {"type": "message_start", "message": {"role": "assistant", "usage": {"input_tokens": 40}}},
    {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
    *({"type": "content_block_delta", "index": 0, "delta": {"text": text}} for text in ("re", "fund")),
    {"type": "message_delta", "delta": {"stop_reason": "max_tokens"}, "usage": {"output_tokens": 2}},
]
CHUNKS = [{"choices": []}, chunk({}, {"content": "re"}), chunk({}, {"content": "fund"}, "stop")]
OUTPUT = {"object": "response", "output": [said("I will look.", phase="commentary"), said("refund")]}


@pytest.mark.parametrize(
    ("reply", "finish_reason"),
    [
        (b"".join(map(event, CHUNKS)).decode(), "stop"),
        (CHUNKS[:-1], "error"),
        (b"".join(b"event: e\n" + event(each) for each in ANTHROPICS_EVENTS).decode(), "length"),
        (ANTHROPICS_EVENTS[:-1], "error"),
        (OUTPUT["output"], None),
        ({**OUTPUT, "status": "incomplete"}, "length"),
        ([{"type": "response.created"}, {"type": "response.completed", "response": OUTPUT}], None),
    ],
)
def test_a_reply_keeps_its_final_text_and_how_it_ended(reply, finish_reason):
    line = Line.of("line 1", {"request": REQUEST, "response": reply})
    row = row_of(line, Columns.among(line.cells, Layout()))
    assert row.cell("finish_reason") == finish_reason
    assert finish_reason == "error" or row.cell("response") == "refund"


def observation(**more):
    own = {"traceId": "t", "type": "GENERATION", "model": "m", "language": "de"}
    return {**own, "input": MESSAGES, "output": "refund", **more}


def test_a_trace_gives_only_its_generations_with_their_true_usage(tmp_path):
    times = {"startTime": "2026-03-02T09:00:00.100Z", "endTime": "2026-03-02T09:00:00.950Z", "latency": 850}
    form = {"type": "json_object"}
    rows = [
        observation(id="span", type="SPAN"),
        observation(id="failed", level="ERROR", output="Error code: 429"),
        observation(id="masked", output="redacted-by-litellm"),
        observation(id="stateful", input={"input": "Und dann?", "previous_response_id": "r"}),
        observation(id="priced", costDetails={"total": 0.5}, metadata={"response_format": form}, **times),
        observation(id="unpriced", totalCost=0, type="ticket"),
    ]
    pd.DataFrame(rows).to_csv(table := tmp_path / "log.csv")
    for number, source in enumerate([rows, table]):
        (folder := tmp_path / str(number)).mkdir()
        stored = {
            example.id: (example.question, response) for _, example, response in imported(folder, source)
        }
        usage = {key: (response.cost, response.latency) for key, (_, response) in stored.items()}
        assert usage == {"priced": (0.5, 0.85), "unpriced": (None, None)}
        assert json.loads(stored["priced"][0].request)["response_format"] == form


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (
            observation(input='{"contents": [{"parts": [{"text": "Hallo"}]}]}'),
            "unknown shape .contents.*Anthropic",
        ),
        (observation(input={"ticket": "Hallo"}), "unknown shape"),
        (observation(input=[{"role": "user", "content": [{"type": "tool-result"}]}]), "type tool-result"),
        (observation(input=[*MESSAGES, {"type": "item_reference", "id": "i"}]), "only the provider"),
        (observation(type="TOOL"), r"no call of a model.*\(tool 1\)"),
        (chat("Hallo (litellm_truncated skipped 9 chars)"), "MAX_STRING_LENGTH_PROMPT_IN_DB"),
        (chat("[REDACTED]"), "placeholder"),
        (observation(input={"__REDACTED__": True}), "placeholder"),
        ({"span_id": "s", "attributes": {"gen_ai.request.model": "m"}}, "record their content"),
        ({"custom_id": "1", "body": REQUEST}, "join its input file"),
    ],
)
def test_what_cannot_be_read_exactly_is_refused_with_its_cause(tmp_path, row, message):
    with pytest.raises(UserError, match=message):
        imported(tmp_path, [row])


def test_json_that_a_user_sent_stays_their_message(tmp_path):
    ticket = json.dumps({"subject": "Geld", "body": TICKETS["de"]})
    [(_, example, _)] = imported(tmp_path, [{"model": "m", "prompt": ticket, "response": "refund"}])
    assert (example.question.text, example.question.language) == (ticket, "de")


@pytest.mark.parametrize("more", [{}, {"id": "1"}])
def test_a_row_that_was_stored_without_its_time_is_not_stored_or_billed_twice(tmp_path, more):
    row = {"request": REQUEST, "response": COMPLETION, "cost": 0.5, **more}
    imported(tmp_path, [row])
    [(_, _, response)] = imported(tmp_path, [{**row, "startTime": 1796109600, "endTime": 1796109602.5}])
    assert response.latency == 2.5
    assert [bill.cost for bill in Store(tmp_path / "store").shards()[0].paid()] == [0.5]
