"""A damaged line is reported and skipped, and a programming error is never taken for one."""

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from polyroute import Question, Response
from polyroute.chat.calls import Call, Reply
from polyroute.records import Example, Reference
from polyroute.store import Header, Store, lines
from polyroute.store.calls import CallIndex
from tests.server import completion

HEADER = Header("m", "d", "native", "de", {"id": "m"})
EXAMPLE = Example("q", Question("Frage?", "de", "choice", ("ja", "nein")), Reference("A"))
CALL, REPLY = Call.of("Frage?"), Reply(completion("A"), "url", 0.1, 0.2)
KEY = CALL.key(HEADER.settings)
RECORDS = [
    {"sent": KEY, "worst_cost": 0.5},
    {"unusable": KEY, **lines.reply_data(REPLY)},
    {"id": "q", "error": "HTTP 500", "question": "abc"},
    lines.call_data(KEY, CALL, REPLY, reused=False),
    lines.call_data(KEY, CALL, Reply(response=Response("A", logprobs=(-1.0,))), reused=True),
    lines.response_data(EXAMPLE, Response("A", "Hm.", steps=("first",), cost=0.1, logprobs=(-1.0,)), []),
]
SCALARS = st.none() | st.booleans() | st.integers(-5, 5) | st.floats(-5, 5) | st.text(max_size=3)
JSON = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
)


def is_read_or_called_damaged(raw):
    """Any other exception fails the test."""
    try:
        line = lines.parse_line(raw)
    except lines.DamagedLine:
        return True
    list(lines.bills([line]))
    return not isinstance(line, lines.ResponseLine) or isinstance(line.response(()).text, str)


@given(st.binary(max_size=20) | JSON.map(orjson.dumps))
def test_any_bytes_are_a_record_or_damage(raw):
    assert is_read_or_called_damaged(raw)


@pytest.mark.parametrize("record", RECORDS, ids=lambda record: next(iter(record)))
@given(value=JSON)
def test_a_record_with_any_field_changed_missing_or_added_is_read_or_is_damage(record, value):
    record = orjson.loads(orjson.dumps(record))
    for part in (record, *(each for each in record.values() if isinstance(each, dict))):
        for name in (*part, "unknown"):
            before = dict(part)
            part[name] = value
            assert is_read_or_called_damaged(orjson.dumps(record))
            del part[name]
            assert is_read_or_called_damaged(orjson.dumps(record))
            part.update(before)


@pytest.fixture
def shard(tmp_path):
    shard = Store(tmp_path).shard(HEADER)
    with shard.writer() as writer:
        writer.add_call(KEY, CALL, REPLY)
        writer.add(EXAMPLE, REPLY.read(), [(KEY, REPLY)])
    return shard


def test_a_damaged_line_is_named_with_its_cause(shard, caplog):
    shard.path.write_bytes(shard.path.read_bytes().replace(b'"text":"Frage?"', b'"text":7'))
    assert shard.read().rows == {}
    assert "line 3 is damaged ('text' is not a text)" in caplog.text


@pytest.mark.parametrize("bug", [TypeError, KeyError, AttributeError, ValueError])
def test_a_bug_in_reading_is_raised_and_buys_nothing_again(shard, tmp_path, monkeypatch, bug):
    def broken(*_, **__):
        raise bug

    monkeypatch.setattr(lines, "Reply", broken)
    calls = CallIndex(Store(tmp_path).files_with(HEADER.settings), "m", "url")
    for read in (shard.read, shard.index, lambda: calls.reply(KEY)):
        with pytest.raises(bug):
            read()
