import asyncio
import math
import re

import pytest

from polyroute import Question, Response, Router, UserError
from polyroute.chat.calls import Reply
from polyroute.generation.strategies import Strategy
from polyroute.languages import FOLDER_VARIABLE, get_language, get_prompts, known_languages
from polyroute.store.header import wording_id
from tests.conftest import REPOSITORY, read_rows
from tests.server import completion
from tests.toy import strategy

NAMES = [
    "native",
    "translate",
    "sel_trans",
    "scot_native",
    "scot_trans",
    "prompt_routing",
    "self_translate",
    "pivot",
]
RELEASED = REPOSITORY / "tests" / "released" / "1"
LANGUAGES = "zh es de hi bn id ko si sw yo en fr ja ru te th"


def ask(asking, question, *replies):
    prompts, left = [], list(replies)

    async def generate(prompt):
        prompts.append(prompt)
        return Response(left.pop(0) if left else "...", prompt_tokens=10, completion_tokens=1)

    return asyncio.run(asking.ask(question, generate)), prompts


@pytest.mark.parametrize("name", NAMES)
def test_every_language_and_task_is_asked_with_its_text_untouched(name):
    text, asking = "{0} ${x} %s <language>", strategy(name)
    for language in LANGUAGES.split():
        _, prompts = ask(asking, Question(text, language, "choice", ("one", "", "three")))
        assert f"{text}\nA. one\nC. three" in prompts[0]
        _, prompts = ask(asking, Question(text, language, "span", context="the passage"))
        assert "the passage" in prompts[-1]
        assert get_prompts(language if "native" in name else "en").span in prompts[-1]


@pytest.mark.parametrize("name", [*NAMES, "english"])
def test_options_and_passages_are_mentioned_only_where_there_are_some(name):
    lead = "".join(ask(strategy(name), Question("Wie viel?", "de", "number"))[1])
    assert not re.search("option|passage|</?if", lead, re.IGNORECASE)


def test_translate_says_what_to_do_with_options_and_a_passage():
    [choice] = ask(strategy("translate"), CHOICE)[1]
    [span] = ask(strategy("translate"), Question("Wer?", "de", "span", context="<if options>Ich</if>"))[1]
    assert "question and every option in English" in choice and "passage" not in choice
    assert "Do not translate the passage." in span and "Passage: <if options>Ich</if>" in span


def test_the_strategies_differ():
    assert len({ask(strategy(name), Question("?", "de", "number"))[1][0] for name in NAMES}) == len(NAMES)


@pytest.mark.parametrize(
    ("verdict", "route"), [("NATIVE", "native"), ("**Translate**", "translate"), ("?", "translate")]
)
def test_prompt_routing_follows_its_decision_and_counts_both_calls(verdict, route):
    question = Question("Wie viel?", "de", "number")
    response, prompts = ask(strategy("prompt_routing"), question, verdict, "Answer: 3")
    assert prompts[1:] == ask(strategy(route), question)[1]
    assert (response.text, response.calls, response.tokens) == ("Answer: 3", 2, 22)


def test_self_translate_answers_its_own_translation():
    _, prompts = ask(strategy("self_translate"), Question("Wie viel?", "de", "number"), "How much?")
    assert "How much?" in prompts[1] and "Wie viel?" not in prompts[1]


def test_the_pivot_is_configurable():
    assert "in French" in ask(strategy("pivot", "strategy.language=fr"), Question("?", "sw", "number"))[1][0]


def test_a_new_language_needs_one_file_for_native_prompts_only(tmp_path, monkeypatch):
    question = Question("Quanto?", "ca", "number")
    assert "Quanto?" in ask(strategy("translate"), question)[1][0]
    with pytest.raises(UserError, match=r"Add the file languages/ca\.yaml"):
        ask(strategy("native"), question)
    prompts = "".join(f"  {name}: en català\n" for name in type(get_prompts("en")).model_fields)
    (tmp_path / "ca.yaml").write_text(f"name: Catalan\nprompts:\n{prompts}", "utf-8")
    monkeypatch.setenv(FOLDER_VARIABLE, str(tmp_path))
    try:
        known_languages.cache_clear(), get_language.cache_clear()
        assert ask(strategy("native"), question)[1][0].startswith("en català")
    finally:
        known_languages.cache_clear(), get_language.cache_clear()


def respond(asking, question, *bodies):
    calls, left = [], list(bodies)

    async def send(call):
        calls.append(call)
        return Reply(left.pop(0))

    return asyncio.run(asking.respond(question, send)), calls


def spelled(*tokens, **message):
    """A completion of these tokens. A mapping lists a token's alternatives, itself first."""
    entries = []
    for token in tokens:
        listed = [
            {"token": text, "logprob": math.log(p)}
            for text, p in (token if isinstance(token, dict) else {token: 1}).items()
        ]
        entries.append({**listed[0], "top_logprobs": listed})
    body = completion("".join(entry["token"] for entry in entries), **message)
    body["choices"][0]["logprobs"] = {"content": entries}
    return body


CHOICE = Question("Welche Farbe hat Schnee?", "de", "choice", ("weiß", "grün", "rot"))
LETTERS = {"A": 0.5, " A": 0.1, "B": 0.3, "Ich": 0.02}


def probabilities(response):
    return [round(math.exp(value), 2) for value in response.option_logprobs]


@pytest.mark.parametrize(
    "pieces", [["\ufffd"] * 3, ["\\xe4\\xba", "\\xae"], ["bytes:\\xe4\\xba", "bytes:\\xae"]]
)
def test_a_character_that_is_split_over_tokens_does_not_hide_the_letter(pieces):
    body = spelled(LETTERS, ".", *pieces)
    body["choices"][0]["message"]["content"] = "A.亮"
    response, _ = respond(strategy("direct"), CHOICE, body)
    assert probabilities(response) == [0.6, 0.3, 0.02]


@pytest.mark.parametrize("name", ["self_translate", "direct_translate"])
@pytest.mark.parametrize("reply", ["A. white", "B", "**C.** rot\n\nExplanation: it is.", ""])
def test_a_translation_that_is_an_answer_gives_way_to_the_question(name, reply):
    _, prompts = ask(strategy(name), CHOICE, reply)
    assert prompts[1].endswith("Welche Farbe hat Schnee?\nA. weiß\nB. grün\nC. rot")
    _, prompts = ask(strategy(name), CHOICE, "A snowflake has which colour?\nA. white")
    assert prompts[1].endswith("A snowflake has which colour?\nA. white")


def test_direct_keeps_each_options_probability_and_bounds_an_unlisted_one():
    response, [call] = respond(strategy("direct"), CHOICE, spelled(LETTERS, "."))
    assert (response.text, probabilities(response)) == ("A.", [0.6, 0.3, 0.02])
    assert (call.top_logprobs, call.max_tokens) == (20, 16) and call.text.startswith(get_prompts("de").direct)


def test_reversed_options_are_mapped_back():
    response, [call] = respond(strategy("direct_reversed"), CHOICE, spelled(LETTERS))
    assert call.text.endswith("A. rot\nB. grün\nC. weiß")
    assert (response.text, probabilities(response)) == ("C", [0.02, 0.3, 0.6])


def test_direct_translate_needs_probabilities_of_its_second_call_only():
    response, calls = respond(
        strategy("direct_translate"), CHOICE, completion("Snow?\nA. white"), spelled(LETTERS)
    )
    assert [call.top_logprobs for call in calls] == [0, 20] and "Snow?" in calls[1].text
    assert (response.calls, probabilities(response)) == (2, [0.6, 0.3, 0.02])


def test_after_reasoning_the_probability_is_that_of_the_answers_own_token():
    body = spelled(
        "Not", " B", ",", " A", " fits", ".\n", "Answer", ":", {" A": 0.7, " C": 0.2}, "\n", "A", " is", " it"
    )
    response, _ = respond(strategy("translate", "strategy.top_logprobs=5"), CHOICE, body)
    assert probabilities(response) == [0.7, 0.1, 0.2]


def test_a_provider_without_log_probabilities_gets_a_clear_message():
    with pytest.raises(UserError, match=r"needs log-probabilities.*strategy\.top_logprobs=0"):
        respond(strategy("direct"), CHOICE, completion("A"))
    assert respond(strategy("direct", "strategy.top_logprobs=0"), CHOICE, completion("A"))[0].text == "A"


@pytest.mark.slow
@pytest.mark.parametrize("name", [*NAMES, "direct"])
def test_any_strategy_takes_a_system_prompt_and_the_users_wording(name):
    own = ["strategy.system=Be exact.", "+strategy.wordings.deu.instruction=Los"]
    _, calls = respond(strategy(name, *own), CHOICE, spelled("A"), spelled("A"))
    assert {call.messages[0]["content"] for call in calls} == {"Be exact."}
    assert calls[-1].messages[1]["content"].startswith("Los")
    assert "Los" not in strategy(name, *own).wording("sw")["instruction"]
    with pytest.raises(UserError, match="Did you mean 'instruction'"):
        strategy(name, "+strategy.wordings.de.instructoin=x").wording("de")


@pytest.mark.parametrize("name", ["direct", "direct_translate"])
def test_direct_gives_free_text_its_room_and_its_language(name):
    _, calls = respond(
        strategy(name), Question("Warum?", "de", "open"), completion("Why?"), completion("Darum.")
    )
    assert (calls[-1].max_tokens, calls[-1].top_logprobs) == (None, 0)
    assert ("German" if "translate" in name else "Deutsch") in calls[-1].text


@pytest.mark.parametrize(
    ("task", "shown", "reply", "text"),
    [("multi", "A. rot\nB. grün\nC. weiß", "A, B", "B,C"), ("label", "- rot\n- grün\n- weiß", "rot", "rot")],
)
def test_direct_asks_for_one_letter_only_where_one_is_the_answer(task, shown, reply, text):
    question = Question(CHOICE.text, "de", task, CHOICE.options)
    response, [call] = respond(strategy("direct_reversed"), question, spelled(reply))
    assert call.text.endswith(shown) and "Buchstaben" not in call.text and response.text == text


def test_direct_gives_json_its_room():
    _, [call] = respond(strategy("direct"), Question("Wer?", "de", "json"), completion("{}"))
    assert call.max_tokens is None and "JSON" in call.text


def test_an_older_router_keeps_its_prompts():
    routes = Router.load(RELEASED / "router").saved.strategies
    german, french = (Question("2 + 2 ?", code, "number") for code in ("de", "fr"))
    assert "Schritt für Schritt, auf Deutsch." in ask(routes["native"], german)[1][0]
    assert "<translation>" in ask(routes["translate"], french)[1][0]


@pytest.mark.parametrize(
    ("name", "overrides", "reasons"),
    [
        *((name, [], True) for name in (*NAMES, "english", "judge")),
        *((name, [], False) for name in ("direct", "direct_translate", "as_is")),
        ("translate", ["strategy.instruction=Answer at once."], False),
        ("translate", ["strategy.instruction=Go step by step."], True),
        ("translate", ["strategy.instruction=Never go step by step.", "strategy.reasoning=false"], False),
        ("native", ["+strategy.wordings.de.instruction=Denke nach."], False),
        ("native", ["+strategy.wordings.de.instruction=Denke nach.", "strategy.reasoning=true"], True),
    ],
)
def test_whether_a_strategy_reasons_outlasts_storing_it(name, overrides, reasons):
    built = strategy(name, *overrides)
    assert built.reasons("de") == Strategy.from_spec(built.pin(["de"]).spec()).reasons("de") == reasons


def test_saying_that_a_strategy_reasons_changes_no_fingerprint():
    plain, declared = (
        strategy("translate", *more).pin(["de"]).spec() for more in ([], ["strategy.reasoning=true"])
    )
    assert wording_id(plain, "de", ()) == wording_id(declared, "de", ())
    [stored] = (RELEASED.parent / "3").glob("generated/llama/toy/translate/*.jsonl")
    assert plain.keys() == read_rows(stored)[0]["prompt"].keys()
