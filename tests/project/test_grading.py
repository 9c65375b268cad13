"""`polyroute grade`, from stored responses to their scores."""

import re

import pytest

from polyroute import Project, Response, UserError
from polyroute.generation.agreement import agreement_key, read_agreements
from polyroute.store import Store
from tests.conftest import run_cli, succeed, write_rows

pytestmark = pytest.mark.slow
REPLIES = {
    ("native", 1): "<answer>Punkte 8 {question}</reply></answer>",
    ("native", 2): "<answer>Punkte 3</answer>",
    ("native", 3): "<answer>ohne Urteil</answer>",
    ("translate", 1): "<translation>Secret working</translation><answer>Punkte 10</answer>",
    ("translate", 2): "<answer>Punkte 3</answer>",
    ("translate", 3): "<translation>Cut off",
}


def by_length(question, answer, references):
    return len(answer) < 9 and references == ("Muster",)


def out_of_range(question, answer, references):
    return 7


def scores(root):
    return {
        (shard.header.strategy, int(example.id)): example.reference.score
        for shard in Store(root / "store").shards()
        for example, _ in shard.read().rows.values()
    }


@pytest.fixture
def imported(root):
    common = {"model": "m", "dataset": "chat", "language": "de", "task": "open", "answer": "Muster"}
    rows = [
        {**common, "strategy": strategy, "id": number, "question": f"Frage {number}?", "response": reply}
        for (strategy, number), reply in REPLIES.items()
    ]
    command = ["import", f"path={write_rows(root / 'rows.jsonl', rows)}"]
    succeed(root, *command)
    return command


def test_a_judges_calls_are_priced_bought_once_and_outlast_an_import(root, server, imported):
    server.reply = lambda request: (
        "".join(f"Score: 1? No.\n**Score: {n}**" for n in re.findall(r"Punkte (\d+)", request.prompt))
        or "Hm."
    )
    judge = ["grade", "model=llama", "provider=vllm", f"provider.base_url={server.url}"]
    judge += ["model.input_price=1000", "model.output_price=2000", "max_cost=null"]
    assert "4 calls" in succeed(root, *judge, "dry_run=true") and not server.requests

    output = succeed(root, *judge)
    assert "Graded 5 of 6" in output and "$0.80" in output and "1 of the judge's replies" in output
    expected = dict(zip(REPLIES, [0.8, 0.3, None, 1.0, 0.3, 0.0], strict=True))
    assert scores(root) == expected
    for prompt in (request.prompt for request in server.requests):
        assert prompt.count("</reply>") == prompt.count("Frage") == prompt.count("Muster") == 1
        assert "German" in prompt and "Secret" not in prompt

    succeed(root, *imported)
    assert scores(root) == expected
    succeed(root, *judge)
    assert len(server.requests) == 4


def test_a_function_grades_and_a_failed_grader_loses_no_grade(root, server, imported):
    succeed(root, "grade", "grader=function", f"grader.function={__name__}.by_length")
    expected = dict(zip(REPLIES, [0, 1, 0, 0, 1, 0], strict=True))
    assert scores(root) == expected

    code, text = run_cli(root, "grade", "grader=function", f"grader.function={__name__}.out_of_range")
    assert code and "returned 7" in text
    server.reply = lambda _: (400, {"error": {"message": "no"}}, {})
    code, text = run_cli(root, "grade", "model=llama", "provider=vllm", f"provider.base_url={server.url}")
    assert code and scores(root) == expected

    code, text = run_cli(root, "grade")
    assert code and "Name the judge" in text


def test_python_gives_a_function_itself(root, imported):
    assert "Graded 6 of 6" in str(Project(root).grade(grader=lambda question, answer, references: 0.25))
    assert sorted(scores(root).values()) == [0, *[0.25] * 5]  # A response without an answer scores 0.


def chat_rows(model, replies, language="de"):
    common = {"model": model, "dataset": "chat", "strategy": "as_is", "language": language, "task": "open"}
    return [
        {**common, "id": n, "question": f"Frage {n}?", "response": text} for n, text in enumerate(replies)
    ]


def judge_at(server, *overrides):
    prices = ["model.input_price=0", "model.output_price=1000", "model.max_tokens=50"]
    return "model=llama", "provider=vllm", f"provider.base_url={server.url}", *prices, *overrides


def test_a_new_judge_takes_over_only_when_it_has_graded_everything(root, server, caplog):
    project, rows = Project(root), chat_rows("m", "abc") + chat_rows("n", "def")
    project.import_responses(write_rows(root / "rows.jsonl", rows))

    def grade(score, *overrides):
        server.script(f"Score: {score}")
        text = str(project.grade(*judge_at(server, f"model.id=judge{score}", *overrides)))
        return text, set(project.responses()["score"])

    assert grade(2)[1] == {0.2}
    text, marks = grade(9, "max_cost=0.21")
    assert marks == {0.2} and "stay in use" in text and "4 of 6" in text
    assert grade(9)[1] == {0.9} and len(server.requests) == 12 and "several graders" not in caplog.text
    assert grade(2, "models=m")[1] == {0.2, 0.9} and "several graders" in caplog.text


def shares_first_letter(question, answer, references):
    return answer[0] == references[0][0]


def test_agreement_with_a_reference_is_scored_apart_from_grades(root, server):
    project, dear, cheap = Project(root), ["gleich", "blau", "rot"], ["gleich", "bunt", "<answer></answer>"]
    project.import_responses(
        write_rows(root / "rows.jsonl", chat_rows("dear", dear) + chat_rows("cheap", cheap))
    )

    def agreements():
        [shard] = Store(root / "store").shards("cheap")
        rows, (_, found) = shard.read().rows, read_agreements(shard)
        assert {example.reference.score for example, _ in rows.values()} == {None}
        return [
            found[agreement_key(rows[str(n)][0].question, rows[str(n)][1], Response(dear[n]))]
            for n in range(3)
        ]

    def likes_one_order(request):
        return "Score: 9" if request.prompt.index("blau") < request.prompt.index("bunt") else "Score: 3"

    server.reply = likes_one_order
    text = str(project.grade(*judge_at(server), reference="dear/as_is"))
    request, _ = server.requests
    assert (
        agreements() == [1, 0.3, 0]
        and "<reference>\nblau\n" in request.prompt
        and "take the" in request.prompt
    )
    assert "dataset=chat routes=all reference=dear/as_is policy=economy" in text.splitlines()[-1]
    project.grade(
        "grader=function", f"grader.function={__name__}.shares_first_letter", reference="dear/as_is"
    )
    assert agreements() == [1, 1, 0]
    with pytest.raises(UserError, match="Did you mean 'dear/as_is'"):
        project.grade(*judge_at(server), reference="dear/asis")


def test_a_judge_sees_the_instructions_the_passage_and_the_earlier_turns(root, server):
    turns = [("system", "Passage: Bern"), ("user", "Hallo"), ("assistant", "Grüezi"), ("user", "Wo?")]
    messages = [{"role": role, "content": text} for role, text in turns]
    log = write_rows(root / "log.jsonl", [{"messages": messages, "completion": "In der Stadt"}])
    project = Project(root)
    project.import_responses(log, "values.model=m", "values.language=de", "values.task=open")
    project.grade(*judge_at(server))
    [request] = server.requests
    assert [request.prompt.count(text) for _, text in turns] == [1, 1, 1, 1]


def test_a_judge_has_the_default_cap(root, server, imported):
    with pytest.raises(UserError, match="above the default cap"):
        Project(root).grade(*judge_at(server, "model.input_price=100000"))
    assert not server.requests
