"""Reading a server's error by its own words, and never by a prompt that it quotes."""

import pytest

from polyroute import Question
from polyroute.records import Example, Reference
from tests.jobs import make_job, responses

PROMPTS = [
    "Why was my payment flagged?",
    "Explain your content policy and moderation.",
    "My card says insufficient balance.",
    "The app shows: invalid api key",
    "Is this an unknown model?",
    "What is the temperature?",
]
QUOTING = {
    "in the message": lambda prompt: (400, {"error": {"message": f"Could not parse: {prompt}"}}, {}),
    "as the input": lambda prompt: (422, {"detail": [{"msg": "Not a list", "input": prompt}]}, {}),
    "as plain text": lambda prompt: (400, f"Bad request: {prompt}".encode(), {}),
}


@pytest.mark.parametrize("quoting", QUOTING)
@pytest.mark.parametrize("text", PROMPTS)
def test_an_error_that_quotes_the_prompt_is_a_failure_that_is_asked_again(server, tmp_path, text, quoting):
    asked = [Example("0", Question(text, "de", "number"), Reference("7"))]
    server.reply = lambda request: QUOTING[quoting](request.prompt)
    outcome = make_job(server.url, tmp_path, asked=asked).run()
    assert (outcome.total("failed"), outcome.total("refused")) == (1, 0)
    server.script("7")
    again = make_job(server.url, tmp_path, asked=asked)
    again.run()
    assert [response.text for response in responses(again)] == ["7"]


@pytest.mark.parametrize(
    ("status", "error"),
    [
        (400, {"type": "data_inspection_failed", "message": "Input data may contain inappropriate content."}),
        (400, {"code": None, "innererror": {"code": "ResponsibleAIPolicyViolation"}}),
        (400, {"code": "invalid_request_error", "message": "Content Exists Risk"}),
        (403, {"code": 403, "message": "m requires moderation", "metadata": {"flagged_input": "Frage"}}),
    ],
)
def test_a_filter_is_known_by_its_code_or_type_or_its_own_message(server, tmp_path, status, error):
    server.script((status, {"error": error}, {}))
    outcome = make_job(server.url, tmp_path).run()
    assert (outcome.total("refused"), outcome.total("failed"), len(server.requests)) == (1, 0, 1)
