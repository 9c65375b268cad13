"""Tool calls as answers."""

import pytest

from polyroute.chat.calls import Reply
from polyroute.records import Question
from polyroute.tasks import agree, read_answer

QUESTION = Question("Wo ist mein Geld?", "de", "tools", ignored_fields=("note",))


def call(name, arguments):
    return {"id": name, "type": "function", "function": {"name": name, "arguments": arguments}}


def custom(text):
    return {"tool_calls": [{"type": "custom", "custom": {"name": "sql", "input": text}}]}


def answer(message):
    return read_answer(Reply({"choices": [{"message": message}]}).read().text, QUESTION).answer


REFUND, CLOSE = call("refund", '{"order": 7, "why": "a <think> tag"}'), call("close", "")
SAME_REFUND = call("refund", '{\n"why":"a <think> tag","order":7.0, "note": "x"}')


@pytest.mark.parametrize(
    ("first", "second", "agrees"),
    [
        ({"tool_calls": [REFUND]}, {"content": 'I will. {"a":', "tool_calls": [SAME_REFUND]}, True),
        ({"tool_calls": [REFUND, CLOSE]}, {"tool_calls": [call("close", "{}"), REFUND]}, True),
        ({"tool_calls": [REFUND]}, {"function_call": REFUND["function"]}, True),
        ({"tool_calls": [REFUND]}, {"tool_calls": [REFUND, REFUND]}, False),
        ({"content": "Ok", "tool_calls": [REFUND]}, {"content": "Ok", "tool_calls": [CLOSE]}, False),
        ({"tool_calls": [call("a", '{"n": 1}')]}, {"tool_calls": [call("a", '{"n": true}')]}, False),
        ({"content": "Ok"}, {"content": "Ok"}, False),
        (custom("SELECT 1"), custom("SELECT 1"), True),
        (custom("SELECT 1"), custom("SELECT 2"), False),
    ],
)
def test_replies_agree_when_they_call_the_same_tools_with_equal_arguments(first, second, agrees):
    assert agree(answer(first), answer(second), QUESTION) is agrees
