"""From an application's log to a served router, with no gold: five commands, each printed by the last."""

import csv
import json
import random
import re
import shlex

import pandas as pd
import pytest
from openai import OpenAI

from polyroute import Project, UserError
from polyroute.review.disagreements import Disagreement, Finding
from tests.conftest import latest, succeed, tracked_runs, write_rows
from tests.server import Server

pytestmark = pytest.mark.slow
SYSTEM = "Sort the ticket. Reply with JSON that has its team and its order."
TICKETS = {
    "de": {
        "billing": "Die Rechnung für Bestellung {} ist doppelt abgebucht worden.",
        "refund": "Ich möchte mein Geld für die Bestellung {} zurück.",
    },
    "es": {
        "billing": "Me han cobrado dos veces la factura del pedido {}.",
        "refund": "Quiero que me devuelvan el dinero del pedido {}.",
    },
    "sw": {
        "billing": "Nimetozwa ankara ya agizo {} mara mbili tafadhali angalia.",
        "refund": "Nataka kurudishiwa pesa zangu za agizo {} tafadhali.",
    },
}
SETTINGS = {"temperature": 0.2, "response_format": {"type": "json_object"}}
GOLD = {
    text.format(order): {"team": team, "order": order}
    for order in range(1000, 1080)
    for texts in TICKETS.values()
    for team, text in texts.items()
}


def model_reply(text, name):
    """The cheap model fails on Swahili refunds, and each model slips now and then."""
    answer = dict(GOLD[text])
    if random.Random(name + text).random() < 0.015 or (name == "cheap" and "kurudishiwa" in text):
        answer["team"] = f"other for {name}"
    return f"```json\n{json.dumps(answer, sort_keys=True)}\n```" if name == "cheap" else json.dumps(answer)


def messages(text):
    return [{"role": "system", "content": SYSTEM}, {"role": "user", "content": text}]


def next_command(text, name):
    """The arguments of the command that an output ends with, less its root."""
    words = shlex.split(text.strip().splitlines()[-1].removeprefix("Next:"))
    assert words[:2] == ["polyroute", name], text
    return [name, *(word for word in words[2:] if not word.startswith("paths.root="))]


def is_right(row, side):
    return json.loads(row[f"{side}_answer"]) == GOLD[row["question"]]


def judged_by_gold(row):
    verdicts = {(True, True): "both", (True, False): "first", (False, True): "second"}
    return verdicts.get((is_right(row, "first"), is_right(row, "second")), "neither")


def read_sheet(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


@pytest.fixture(scope="module")
def models():
    with Server() as server:
        server.reply = lambda request: model_reply(
            request.body["messages"][-1]["content"], request.body["model"]
        )
        yield server


@pytest.fixture(scope="module")
def trained(new_root, models):
    """The first three commands, and the sheet of the fourth."""
    root, usage = new_root(), {"prompt_tokens": 50, "completion_tokens": 20, "cost": 0.002}
    log = [
        {
            "model": "dear",
            "messages": messages(text),
            **SETTINGS,
            "completion": model_reply(text, "dear"),
            "usage": usage,
        }
        for text in [*GOLD, *list(GOLD)[:20]]
    ]
    text = succeed(root, "import", f"path={write_rows(root / 'tickets.jsonl', log)}", "values.language=auto")
    cheap = [
        "model=custom",
        "model.name=cheap",
        "model.id=cheap",
        "model.input_price=0.1",
        "model.output_price=0.4",
    ]
    given = [each for each in next_command(text, "generate") if not each.startswith(("model", "provider"))]
    text = succeed(root, *given, *cheap, "provider=vllm", f"provider.base_url={models.url}")
    assert len(models.requests) == len(GOLD)
    assert all(request.body["messages"][0]["content"] == SYSTEM for request in models.requests)
    text = succeed(root, *next_command(text, "train"), "classifier=linear", "jobs=1")
    assert "Agreement is not accuracy" in text
    sheet = root / "review.csv"
    return root, sheet, succeed(root, *next_command(text, "review")[:-1], f"path={sheet}")


def test_the_five_commands(trained, models, tmp_path):
    root, sheet, text = trained
    metrics = json.loads(latest(root, "train", "metrics.json").read_text())["tickets"]
    assert metrics["disagreement"]["rate"] <= metrics["disagreement"]["bound"] <= 0.1
    assert metrics["cost_share"] < 0.5

    rows = read_sheet(sheet)
    assert len(rows) == round(metrics["disagreement"]["rate"] * 500) > 5 and set(rows["right"]) == {""}
    assert not re.search("cheap/|dear/", sheet.read_text())
    assert {response[0] for response in rows["first_response"]} == {"`", "{"}
    rows.assign(right=rows.apply(judged_by_gold, axis=1)).to_csv(
        filled := tmp_path / "filled.csv", index=False
    )
    text = succeed(root, *next_command(text, "review")[:-1], f"verdicts={filled}")

    review = json.loads(latest(root, "review", "review.json").read_text())
    asked = Project(root).responses(model="dear").set_index("id")
    tested = pd.read_parquet(latest(root, "train", "predictions.parquet")).set_index("id")
    right = {
        name: [
            json.loads(answer) == GOLD[question]
            for answer, question in zip(answers, asked["question"], strict=True)
        ]
        for name, answers in {"router": tested["answer"][asked.index], "dear": asked["answer_read"]}.items()
    }
    assert review["difference"] == pytest.approx((sum(right["router"]) - sum(right["dear"])) / 500)
    assert review["reviewed"] == len(rows) and review["judge"] is None
    assert tracked_runs(root, "train")[0].data.metrics["review.difference"] == review["difference"]

    serve = [
        each.replace("=URL", f"={models.url}").replace("=ID", "=dear") for each in next_command(text, "serve")
    ]
    with Project(root).serve(*serve[1:], port=0, workers=0) as proxy:
        client = OpenAI(base_url=proxy.url, api_key="unused")
        for language, model in (("de", "cheap"), ("sw", "dear")):
            ticket = TICKETS[language]["refund"].format(1001)
            reply = client.chat.completions.create(model="dear", messages=messages(ticket), **SETTINGS)
            assert reply.choices[0].message.content == model_reply(ticket, model)


def test_a_sheet_as_a_spreadsheet_saves_it_gives_the_same_result(trained, tmp_path):
    root, sheet, _ = trained
    project, rows = Project(root), read_sheet(sheet)
    rows["right"] = rows.apply(judged_by_gold, axis=1)

    def result(name, frame, **options):
        path = tmp_path / name
        frame.to_excel(path, index=False) if name.endswith("xlsx") else frame.to_csv(
            path, index=False, **options
        )
        return project.review(verdicts=path).result

    whole = result("plain.csv", rows)
    changed = rows.assign(id="1.2E+15", right=rows["right"].str.title() + " ").sort_values("question")
    assert result("excel.csv", changed, sep=";", encoding="utf-8-sig") == whole
    for encoding, text in (("cp1252", "Größe"), ("shift_jis", "表示"), ("cp1251", "Вопрос")):
        assert result("old.csv", rows.assign(question=text), encoding=encoding, errors="replace") == whole
    assert result("book.xlsx", rows[["id", "language", "right"]]) == whole
    part = result("part.csv", rows.assign(right=rows["right"].where(rows.index < len(rows) // 2, "")))
    assert part["interval"][1] - part["interval"][0] > whole["interval"][1] - whole["interval"][0]
    with pytest.raises(UserError, match="line 2: 'yes' is no verdict"):
        result("typo.csv", rows.assign(right="yes"))
    with pytest.raises(UserError, match="no disagreement of this run"):
        result("other.csv", rows.assign(key="k0"))
    with pytest.raises(UserError, match="holds verdicts"):
        project.review(path=tmp_path / "plain.csv")


def prefers_the_same_response(request):
    first, second = (request.prompt.split(f"<{side}>")[1].split("</")[0] for side in ("first", "second"))
    return f"They differ.\nRight: **{'First' if first < second else 'Second'}**"


def test_a_judge_fills_the_sheet_under_a_cap_and_is_named(trained, server, tmp_path):
    project, sheet = Project(trained[0]), tmp_path / "judged.xlsx"
    server.reply = prefers_the_same_response
    judge = [
        "model=custom",
        "model.name=umpire",
        "model.id=u",
        "provider=vllm",
        f"provider.base_url={server.url}",
    ]
    judge += [
        "model.input_price=0",
        "model.output_price=1000",
        "model.max_tokens=50",
        "provider.concurrency=1",
    ]
    assert "Stopped at the cost cap" in str(project.review(*judge, path=sheet, max_cost=0.12))
    result = project.review(verdicts=sheet).result
    judged = pd.read_excel(sheet, engine="openpyxl").dropna(subset="right")
    assert 0 < len(judged) == result["model_verdicts"] == result["reviewed"] < result["disagreements"]
    # The log repeats some tickets, and rows that read alike share one call.
    assert len(server.requests) == 2 * judged["question"].nunique()
    assert result["judge"] == "umpire"
    assert list(judged["right"] == "first") == list(judged["first_response"] < judged["second_response"])

    corrected = tmp_path / "corrected.csv"
    for _ in range(2):
        project.review(*judge, path=corrected, max_cost=0.01)
    corrected.write_bytes(
        edited := corrected.read_bytes()
        .replace(b'"first","umpire"', b'"both","umpire"')
        .replace(b'"second","umpire"', b'"both","umpire"')
    )
    with pytest.raises(UserError, match="left as it is"):
        project.review(*judge, path=corrected)
    assert corrected.read_bytes() == edited

    server.script("Right: first")
    biased = [*judge, "model.seed=1"]
    with pytest.raises(UserError, match="above the default cap"):
        project.review(*biased, "model.input_price=10000", path=sheet)
    assert "its verdict changed" in str(project.review(*biased, path=sheet, max_cost=0.25))
    with pytest.raises(UserError, match="has no verdict yet"):
        project.review(verdicts=sheet)


def test_the_interval_covers_the_true_difference():
    chance, covered = random.Random(0), 0
    for _ in range(400):
        found = [Disagreement(f"k{n}", "", "", str(n), "") for n in range(1000) if chance.random() < 0.07]
        other = {"first": "second", "second": "first"}
        verdicts = {
            each.key: chance.choices([each.router_side, other[each.router_side], "neither"], [3, 5, 2])[0]
            for each in found[:30]
        }
        low, high = Finding.of("run", 1000, found, verdicts, {}).interval
        covered += low <= 0.07 * (0.3 - 0.5) <= high
    assert 0.94 <= covered / 400 < 1


def test_free_text_needs_a_grader_and_its_cells_stay_text(root):
    def replies(model, cost):
        return [
            {
                "model": model,
                "messages": messages(f"=Erzähl mir bitte etwas über die Zahl {n}."),
                "cost": cost,
            }
            | {"completion": f"=Die Zahl {n} ist {'klein' if model == 'cheap' and n % 40 == 0 else 'schön'}."}
            for n in range(200)
        ]

    project = Project(root)
    project.import_responses(pd.DataFrame(replies("dear", 1) + replies("cheap", 0.1)), "values.language=de")
    training = [
        "policy=economy",
        "policy.max_disagreement=0.1",
        "reference=dear/as_is",
        "classifier=linear",
        "jobs=1",
    ]
    with pytest.raises(UserError, match=r"shared words are too weak.*grade reference=dear/as_is"):
        project.train(*training)
    project.grade("grader=function", f"grader.function={__name__}.same_text", reference="dear/as_is")
    assert project.train(*training).metrics["log"]["disagreement"]["rate"] == 5 / 200
    with project.review().sheet.open(encoding="utf-8-sig") as file:
        assert {(row["question"][:2], row["first_response"][:2]) for row in csv.DictReader(file)} == {
            ("'=", "'=")
        }


def same_text(question, answer, references):
    return answer in references
