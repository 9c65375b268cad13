"""A log with several uses, from `import` to its proxies, its review and its report."""

import json
import random
from itertools import cycle
from types import SimpleNamespace

import pandas as pd
import pytest
from openai import OpenAI
from openai.lib.streaming.chat import ChatCompletionStreamState

from polyroute import Project, UserError
from tests.conftest import write_rows
from tests.proxy import client_of, metric, sse, wait_until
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
        is_wrong = model == "cheap" and number % 40 == 39
        return completion(None, "tool_calls", tool_calls=call(number + is_wrong))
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


class Provider:
    """A server's `reply` that streams on request, and keeps the bill. `cheap` fails at the `broken` use."""

    def __init__(self):
        self.charges, self.broken = [], None

    def __call__(self, sent):
        model = sent.body["model"]
        whole = reply(sent.body, model)
        if model == "cheap" and sent.body["messages"][0]["content"] == PROMPTS.get(self.broken):
            whole = completion(None, "tool_calls", tool_calls=call(-1))
        whole["usage"]["cost"] = 150 * PRICES[model] / 1e6
        self.charges.append(whole["usage"]["cost"])
        if not sent.body.get("stream"):
            return whole
        [choice] = whole["choices"]
        for index, each in enumerate(choice["message"].get("tool_calls", ())):
            each["index"] = index
        events = sse(choice["message"]), sse({}, choice["finish_reason"]), sse(usage=whole["usage"])
        return 200, b"".join([*events, b"data: [DONE]\n\n"]), {"content-type": "text/event-stream"}


def streamed(client, body):
    """The reply's text and its calls' arguments, as the SDK puts a stream together."""
    state = ChatCompletionStreamState()
    for chunk in client.chat.completions.create(model="dear", stream=True, **body):
        state.handle_chunk(chunk)
    message = state.current_completion_snapshot.choices[0].message
    return message.content, [json.loads(each.function.arguments) for each in message.tool_calls or ()]


def test_two_proxies_save_what_training_stated_and_a_broken_promise_stops_only_its_use(trained, monkeypatch):
    project, run, names = trained
    traffic = [(use, 8000 + number) for use, count in COUNTS.items() for number in range(count // 5)]
    draws = cycle([0.0, *[0.5] * 49])  # Audits of exactly 2%.
    monkeypatch.setattr("polyroute.serving.auditor.random", SimpleNamespace(random=draws.__next__))
    with Server() as server:
        server.reply = provider = Provider()
        overrides = "provider=vllm", f"provider.base_url={server.url}", "port=0", "workers=0"
        overrides += "+models.dear.id=dear", "+models.cheap.id=cheap"
        with project.serve(*overrides, router=run) as one, project.serve(*overrides, router=run) as other:
            first, second = clients = client_of(one.url), client_of(other.url)
            for (use, number), client in zip(traffic, cycle(clients), strict=False):
                text, arguments = streamed(client, request(use, number))
                if use == "agent":
                    assert arguments == [{"order": number + (number % 40 == 39)}]
                else:
                    assert text == reply(request(use, number), "dear")["choices"][0]["message"]["content"]
            for use in ("sort", "agent"):
                wait_until(lambda use=use: metric(second, "audit_compared", use=names[use], language="de"))
            billed_share = sum(provider.charges) / (len(traffic) * 150 * PRICES["dear"] / 1e6)
            assert len(provider.charges) == len(traffic) + 2
            assert billed_share == pytest.approx(run.metrics["shop"]["cost_share_with_audits"], abs=0.01)
            assert metric(first, "requests_total", use=names["chat"]) == 4
            assert metric(first, "audit_router_p95_seconds", use=names["sort"], language="all") > 0

            def served(client, use):
                raw = client.chat.completions.with_raw_response.create(model="dear", **request(use, 9000))
                return raw.headers["x-polyroute-model"], raw.headers.get("x-polyroute-reason")

            provider.broken = "agent"
            monkeypatch.setattr("polyroute.serving.auditor.random", SimpleNamespace(random=lambda: 0.0))
            wait_until(lambda: served(first, "agent") == ("dear", "promise-broken"))
            wait_until(lambda: metric(second, "audit_promise_broken", use=names["agent"], language="all"))
            assert served(second, "agent") == ("dear", "promise-broken")
            assert served(first, "sort") == served(second, "sort") == ("cheap", None)
    status = str(project.status())
    assert status.count("BROKEN") == 1 and status.count("Latency, as median") == 2
    assert "of the whole bill" in status and "de 2.5%" in status

    analysis = project.analyze("samples=0", "jobs=1")
    tables = {table.name: table.frame for section in analysis.sections for table in section.tables}
    assert f"Go back to dear/as_is for {names['agent']}:" in str(analysis)
    assert set(tables["live_audits"]["use"]) == {names["sort"], names["agent"]}
    differing = tables["disagreement"].set_index("use")["disagreement"].to_dict()
    assert differing == pytest.approx({names["sort"]: 0, names["agent"]: 2.5})
    uses = tables["uses"].set_index("use")
    assert (uses["bill_share"] @ uses["saving"]) / 100**2 == pytest.approx(run.metrics["shop"]["saving"])
    assert uses.loc[names["sort"], ["router_median", "reference_p95"]].tolist() == pytest.approx([0.1, 1])


def test_a_review_gives_each_use_its_own_difference_in_accuracy(trained, tmp_path):
    project, run, names = trained
    rows = pd.read_csv(project.review(run=run, path=tmp_path / "sheet.csv").sheet, dtype=str)
    is_first = [row.question.split()[7] in row.first_answer for row in rows.itertuples()]
    rows.assign(right=["first" if each else "second" for each in is_first]).to_csv(tmp_path / "filled.csv")
    review = project.review(run=run, verdicts=tmp_path / "filled.csv")
    differences = {part["use"]: part["difference"] for part in review.result["parts"]}
    assert differences == pytest.approx({names["sort"]: 0, names["agent"]: -5 / 200})
    assert "5 of 5" in next(line for line in review.lines() if names["agent"] in line)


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
