"""A log with several uses, from `import` to one proxy."""

import json
import random

import pandas as pd
import pytest
from openai import OpenAI

from polyroute import Project, UserError
from tests.conftest import write_rows
from tests.server import Server, completion

pytestmark = pytest.mark.slow
PROMPTS = {
    "sort": "You approve refunds of up to 500 euros. Reply with approve or reject, and with nothing else.",
    "extract": "Extract the order's number and a summary from the customer's message, as a JSON object.",
    "agent": "You are the back-office agent of a shop. Pick the next tool to resolve the request.",
    "chat": "You are Ava, the support assistant of a shop. Be warm and brief in all that you say.",
    "rare": "Say whether the message below is polite or rude, in one word and with no explanation.",
}
COUNTS = {"sort": 200, "agent": 200, "extract": 60, "chat": 40, "rare": 15}
TOOLS = [{"type": "function", "function": {"name": "look_up", "parameters": {"type": "object"}}}]
PRICES = {"dear": 10, "cheap": 1}
TRAIN = (
    *("reference=dear/as_is", "policy=economy", "policy.max_disagreement=0.2", "classifier=linear"),
    *("split.folds=2", "jobs=1"),
)


def call(number):
    arguments = json.dumps({"order": number})
    return [{"id": "call_1", "type": "function", "function": {"name": "look_up", "arguments": arguments}}]


def request(use, number):
    text = f"Ich möchte das Geld für die Bestellung {number} zurück, weil sie nicht angekommen ist."
    messages = [{"role": "system", "content": PROMPTS[use]}, {"role": "user", "content": text}]
    if use == "agent" and number % 2:
        messages.append({"role": "assistant", "content": None, "tool_calls": call(0)})
        messages.append({"role": "tool", "tool_call_id": "call_1", "content": "Unknown order."})
    return {"messages": messages, **({"tools": TOOLS} if use == "agent" else {})}


def reply(body, model):
    [use] = [name for name, prompt in PROMPTS.items() if body["messages"][0]["content"][:20] == prompt[:20]]
    number = int("".join(filter(str.isdigit, body["messages"][1]["content"])))
    if use == "agent":
        return completion(None, "tool_calls", tool_calls=call(number))
    return completion(
        {
            "sort": ["approve", "reject"][random.Random(number).random() < 0.5],
            "extract": json.dumps({"order": number, "summary": f"As {model} puts it."}),
            "chat": f"I am sorry about order {number}, and I will look into it for you. Yours, {model}",
            "rare": ["polite", "rude"][number % 2],
        }[use]
    )


def logged(counts, first=1000, models=("dear",)):
    """Each request takes 150 tokens, and a dearer model is also slower."""
    rows = []
    for use, count in counts.items():
        for number in range(first, first + count):
            body = request(use, number) | {"stream": use == "sort"}
            for model in models:
                usage = {"cost": 150 * PRICES[model] / 1e6, "latency": PRICES[model] / 10}
                rows.append({"model": model, "request": body, "response": reply(body, model), **usage})
    return rows


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root = tmp_path_factory.mktemp("uses")
    project, rows = Project(root), logged(COUNTS, models=PRICES)
    project.import_responses(write_rows(root / "shop.jsonl", rows))
    stored = project.responses()
    prompts = stored["request"].map(lambda text: json.loads(text)["messages"][0]["content"])
    names = {use: stored["use"][prompts == prompt].unique().item() for use, prompt in PROMPTS.items()}
    return project, project.train(*TRAIN), names


def test_each_use_has_its_own_result_and_the_saving_is_of_the_whole_bill(trained):
    _, run, names = trained
    entry, total = run.metrics["shop"], sum(COUNTS.values())
    uses = {use: entry["uses"][name] for use, name in names.items()}
    for use, count in COUNTS.items():
        assert (uses[use]["n"], uses[use]["bill_share"]) == (count, pytest.approx(count / total))
    assert [uses[use]["cost_share"] for use in COUNTS] == pytest.approx([0.1, 0.1, 1, 1, 1], abs=0.03)
    assert entry["cost_share"] == pytest.approx((0.1 * 400 + 115) / total, abs=0.03)
    assert uses["sort"]["seconds"]["router"]["median"] <= 0.1
    assert uses["sort"]["seconds"]["reference"] == {"median": 1.0, "p95": 1.0}
    assert run.results().frame.groupby("use")["question"].nunique()[names["agent"]] == 200

    assert "ignored_fields=[summary]" in uses["extract"]["advice"]
    assert "grade reference=" in uses["chat"]["advice"] and "too few" in uses["rare"]["advice"]
    assert f"saves {entry['saving']:.0%} of the whole bill" in repr(run)
    policies = {use: run.router.uses[names[use]].saved.policy for use in ("sort", "agent")}
    assert (policies["sort"].max_calls, policies["agent"].max_calls) == (1, None)
    assert "Bestellung" not in (run.folder / "router" / "router.json").read_text("utf-8")


def test_one_proxy_routes_each_use_and_nothing_that_only_resembles_one(trained):
    project, run, names = trained
    with Server() as server:
        server.reply = lambda sent: reply(sent.body, sent.body["model"])
        overrides = "provider=vllm", f"provider.base_url={server.url}", "port=0", "workers=0", "audit.share=0"
        overrides += "+models.dear.id=dear", "+models.cheap.id=cheap"
        with (
            project.serve(*overrides, router=run) as service,
            OpenAI(base_url=service.url, api_key="-") as client,
        ):

            def served(body):
                headers = client.chat.completions.with_raw_response.create(model="dear", **body).headers
                return [headers.get(f"x-polyroute-{name}") for name in ("use", "mode", "reason")]

            for number in (7000, 7001):
                assert served(request("agent", number)) == [names["agent"], "routed", None]
                assert (server.requests[-1].body["model"], server.requests[-1].body["tools"]) == (
                    "cheap",
                    TOOLS,
                )
            assert served(request("sort", 7000)) == [names["sort"], "routed", None]
            assert served(request("chat", 7000)) == [names["chat"], "passed", "reference-use"]

            changed, japanese = request("sort", 7000), request("sort", 7000)
            changed["messages"][0]["content"] = PROMPTS["sort"].replace("500", "5")
            japanese["messages"][1]["content"] = "注文7000が届かなかったので、返金をお願いします。"
            assert served(changed) == [None, "passed", "other-prompt"]
            assert served(japanese) == [names["sort"], "passed", "other-language"]
            assert [each.body["model"] for each in server.requests[-3:]] == ["dear"] * 3


def test_the_python_router_and_the_mlflow_model_find_the_use(trained):
    import mlflow.pyfunc

    _, run, names = trained
    responses = {"cheap/as_is": json.dumps({"tool_calls": [{"name": "look_up"}]}), "dear/as_is": "Sorry."}
    body, unknown = request("agent", 7000), {"messages": [{"role": "user", "content": "Hallo"}]}
    text = body["messages"][1]["content"]
    assert run.router.choose(text, responses=responses, request=body).strategy == "cheap/as_is"
    assert run.router.choose(text, responses=responses, request=unknown).strategy == "dear/as_is"
    with pytest.raises(UserError, match="use= or request="):
        run.router.choose(text, responses=responses)
    rows = pd.DataFrame([{"question": text, "use": names[use], **responses} for use in ("agent", "chat")])
    model = mlflow.pyfunc.load_model(run.router_path)
    assert model.predict(rows)["strategy"].tolist() == ["cheap/as_is", "dear/as_is"]


def test_next_months_log_keeps_the_names_and_one_command_repeats_the_training(trained, tmp_path):
    project, run, names = trained
    rows = logged({"sort": 3, "agent": 2, "chat": 2}, first=5000, models=PRICES)
    project.import_responses(write_rows(tmp_path / "next.jsonl", rows), "values.dataset=shop")
    assert set(project.responses()["use"]) == set(names.values())

    tested = project.evaluate("jobs=1", router=run).metrics["shop"]["uses"]
    assert (tested[names["agent"]]["n"], tested[names["chat"]]["cost_share"]) == (202, 1)
    assert tested[names["agent"]]["cost_share"] < 0.15

    again = project.train("prices={cheap:0.00075}", uses=[names["agent"]], repeat=run)
    assert again.limits.max_disagreement == 0.2 and "New prices: cheap/as_is" in repr(again)
    assert f"{names['agent']}: requests 200 -> 202, cost 1" in repr(again)
    assert again.metrics["shop"]["cost_share"] == pytest.approx(1 - 0.5 * 202 / 522, abs=0.03)
