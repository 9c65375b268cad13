"""A log and the proxy read messages, streams and Responses requests in one way."""

import json
import random

import pytest

from polyroute.chat.calls import Call, Reply
from polyroute.chat.completions import completion_in
from polyroute.chat.messages import is_text, message_text
from polyroute.chat.responses import as_chat_request
from polyroute.chat.streams import DONE, StreamAccumulator, chunk, event
from polyroute.serving.responses import blocking_field, chat_twin

IMAGE = {"type": "image_url", "image_url": {"url": "data:,"}}
PARTS = [{"type": "text", "text": "eins"}, {"type": "text", "text": "zwei"}]


@pytest.mark.parametrize(
    ("content", "text", "is_only_text"),
    [
        ("eins", "eins", True),
        (PARTS, "eins\nzwei", True),
        ([PARTS[0], IMAGE], "eins", False),
        ([{"type": "thinking", "thinking": "hm"}, PARTS[1]], "zwei", False),
        (None, "", False),
    ],
)
def test_a_messages_text_leaves_out_images_and_thinking(content, text, is_only_text):
    message = {"role": "user", "content": content}
    assert (message_text(message), is_text(message)) == (text, is_only_text)


def test_the_key_of_a_call_within_a_request_is_that_of_earlier_releases():
    messages = [{"role": "developer", "content": PARTS}, {"role": "user", "content": "?"}]
    call = Call.of("Frage").within(json.dumps({"messages": messages}))
    assert call.messages[0] == {"role": "system", "content": "einszwei"}
    assert call.key({"id": "m"}) == "9652f133035b6f7d891fa7b9118340a4"


def pieces(text, chance):
    cuts = sorted(chance.choices(range(len(text) + 1), k=4))
    return [text[start:end] for start, end in zip([0, *cuts], [*cuts, len(text)], strict=True)]


@pytest.mark.parametrize("seed", range(20))
def test_a_stream_reads_as_its_whole_reply_however_it_is_cut_both_live_and_in_a_log(seed):
    chance, thinking = random.Random(seed), "四加五 …"
    text, arguments = chance.choice(["Es sind 9 Äpfel.", ""]), ['{"a": 1}', '{"b": "ü"}']
    calls = [{"function": {"name": "add", "arguments": each}} for each in arguments]
    usage = {"prompt_tokens": 7, "completion_tokens": 5}
    message = {"content": text, "reasoning_content": thinking, "tool_calls": calls}
    whole = {"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage}

    deltas = [
        chance.choice([{"reasoning": piece}, {"content": [{"type": "thinking", "thinking": piece}]}])
        for piece in pieces(thinking, chance)
    ]
    for piece in pieces(text, chance):
        deltas.append({"content": chance.choice([piece, [{"type": "text", "text": piece}]])})
    for index, each in enumerate(arguments):
        functions = [{"name": "add"}, *({"arguments": piece} for piece in pieces(each, chance))]
        deltas += [{"tool_calls": [{"index": index, "function": function}]} for function in functions]
    chunks = [*(chunk({}, delta) for delta in deltas), chunk({}, {}, "stop"), {"choices": [], "usage": usage}]

    live = StreamAccumulator()
    added = [live.add_lines(lines) for lines in (b": waiting\n\n", *map(event, chunks), DONE)]
    assert "".join(delta.get("content", "") for delta in added) == text
    assert Reply(live.completion()).read() == Reply(completion_in(chunks)).read() == Reply(whole).read()


def test_a_responses_request_becomes_the_chat_request_that_asks_the_same():
    request = {
        "model": "m",
        "instructions": "Kurz.",
        "input": [{"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Hallo"}]}],
        "max_output_tokens": 9,
        "reasoning": {"effort": "low"},
        "text": {"format": {"type": "json_schema", "name": "n", "schema": {}}},
    }
    system = {"role": "system", "content": "Kurz."}
    settings = {
        "model": "m",
        "max_tokens": 9,
        "reasoning_effort": "low",
        "response_format": {"type": "json_schema", "json_schema": {"name": "n", "schema": {}}},
    }
    in_parts = {"role": "user", "content": [{"type": "text", "text": "Hallo"}]}
    assert as_chat_request(request) == {**settings, "messages": [system, in_parts]}
    assert chat_twin(request) == {**settings, "messages": [system, {"role": "user", "content": "Hallo"}]}


@pytest.mark.parametrize(
    "fields",
    [
        {"previous_response_id": "resp_1"},
        {"store": True},
        {"input": [{"type": "computer_call_output", "output": "9"}]},
        {"input": [{"role": "user", "content": [{"type": "input_file", "file_id": "file_1"}]}]},
        {"input": ["not an item"]},
        {"input": None},
    ],
)
def test_a_request_that_only_the_responses_api_can_serve_has_no_chat_twin(fields):
    assert blocking_field({"model": "m", "input": "Hallo", **fields}) in fields
