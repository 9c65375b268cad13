"""`polyroute serve` as it is typed, on a router over two models and on one that learned from a log."""

import asyncio
import os
import signal
import socket
import subprocess
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path

import httpx2
import openai
import pytest

from polyroute import Project, UserError
from polyroute.serving.routers import uncounted_calls
from tests import postgres, proxy, tickets, toy
from tests.conftest import POLYROUTE, REPOSITORY, run_cli, succeed, write_rows
from tests.proxy import STALL, LiveServer, chat, client_of, serve_command, wait_until
from tests.server import Server
from tests.toy import QUESTION, RIGHT, WRONG

pytestmark = pytest.mark.slow


def saved(root, router):
    """The root, and the override that names the router in it."""
    (folder := root / "router").mkdir()
    router.saved.write(folder)
    return root, f"router={folder}"


@cache
def pair_router():
    rows = toy.rows(40, model="small", routes=["native"]) + toy.rows(
        40, model="big-3.5", routes=["translate"]
    )
    return proxy.trained(rows, ("native", "big-3.5/translate"), "verify", "policy.fallback=false")


@pytest.fixture
def trained(tmp_path):
    return saved(tmp_path, pair_router())


def test_each_model_is_asked_at_its_own_provider_with_its_own_key(trained):
    with Server() as small, Server() as big:
        small.script(WRONG)
        big.script(RIGHT)
        overrides = [
            *(
                "+models.small.model=llama",
                "+models.small.provider=vllm",
                f"+models.small.base_url={small.url}",
            ),
            *(f"+models.big-3_5.provider.base_url={big.url}", "+models.big-3_5.id=large"),
            "translate_reply=false",
        ]
        with serve_command(*trained, *overrides, LLM_API_KEY="key-of-big") as (_, url):
            client = openai.OpenAI(base_url=url, api_key="none")
            reply = client.chat.completions.create(
                model="any", messages=[{"role": "user", "content": QUESTION}]
            )
    assert (reply.polyroute["route"], reply.polyroute["answer"]) == ("big-3.5/translate", "9")
    [to_small], [to_big] = small.requests, big.requests
    assert (to_small.body["model"], to_big.body["model"]) == ("meta-llama/Llama-3.3-70B-Instruct", "large")
    assert "translation:" in to_big.prompt and "translation:" not in to_small.prompt
    assert to_big.headers["authorization"] == "Bearer key-of-big"
    assert "key-of-big" not in str(to_small.headers)


SMALL = "model=llama model.name=small provider=vllm"


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("", "+models.small.provider=PROVIDER +models.big-3_5.provider=PROVIDER"),
        (SMALL, "no provider is set for big-3.5. Add +models.big-3_5.provider=PROVIDER"),
        (f"{SMALL} +models.big-3_5.provider=vllm", "Add +models.big-3_5.id=VALUE"),
        (f"{SMALL} +models.big-3_5.provider=vlm", "Did you mean 'vllm'?"),
        (f"{SMALL} +models.big-3_5.baseurl=x", "Did you mean 'base_url'?"),
        (
            f"{SMALL} +models.big-3_5.base_url=x +models.big-3_5.id=x",
            "+models.big-3_5.base_url=x is not valid",
        ),
        ("+models.smal.provider=vllm", "Did you mean 'small'?"),
        ("+models.small.api_key=abc", "seems to hold a key"),
    ],
)
def test_a_model_that_is_not_configured_is_named_with_its_override(trained, overrides, message):
    code, text = run_cli(trained[0], "serve", trained[1], *overrides.split())
    assert code == 1 and message in text


def test_one_route_is_served_as_last_generated_and_sigterm_ends_it_by_the_deadline(root):
    with LiveServer() as upstream, ThreadPoolExecutor() as pool:
        model = ["model=llama", "provider=vllm", f"provider.base_url={upstream.url}"]
        wording = ["strategy=translate", "strategy.name=mine", "strategy.instruction='Be exact.'"]
        succeed(root, "generate", *model, *wording, "dataset=sample", "dataset.limit=1")
        settings = "route=mine", "translate_reply=false", "deadline=1", "workers=0"
        with serve_command(root, *model, *settings, stderr=subprocess.PIPE) as (process, url):
            assert chat(client_of(url)).polyroute["route"] == "mine"
            assert upstream.requests.pop().prompt.startswith("Be exact.")
            upstream.requests.clear()
            upstream.parts = [STALL]
            held = pool.submit(chat, client_of(url))
            wait_until(lambda: upstream.requests)
            process.terminate()
            assert held.exception().status_code == 504
            log = process.communicate(timeout=20)[1]
    assert process.returncode == 0 and "Traceback" not in log


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("route=translat", "Did you mean 'translate'?"),
        ("route=english", "not servable"),
        ("route=translate router=latest", "not both"),
        ("route=translate deadline=0", "deadline=0 is not valid"),
        ("route=translate spending.per=week", "spending.per=week is not valid"),
        ("route=translate spending.limit=1 model.input_price=null", "Set model.input_price"),
        ("route=translate record=traffic.txt", "must end in .jsonl"),
        ("route=translate tolerance=1", "economy"),
        ("route=translate rule=retry", "Leave out route"),
        ("route=translate audit.share=5", "audit.share=5 is not valid"),
        ("router=latest", "There is no trained router"),
    ],
)
def test_a_mistaken_override_is_explained(tmp_path, overrides, message):
    code, text = run_cli(tmp_path, "serve", "model=llama", "provider=vllm", *overrides.split())
    assert code == 1 and message in text


def test_a_promise_is_stated_and_served_at_its_training_prices_from_a_running_loop(tmp_path):
    _, router = saved(tmp_path, tickets.router())

    async def serve_and_ask(*overrides):
        with Project(tmp_path).serve(router, *overrides, port=0, workers=0) as service:
            return str(service), chat(client_of(service.url), tickets.TICKET, [tickets.SYSTEM])

    with Server() as server:
        server.script("refund")
        provider = "provider=vllm", f"provider.base_url={server.url}"
        said, reply = asyncio.run(serve_and_ask(*provider))
        assert (server.requests[0].body["model"], reply.polyroute["cost"]) == ("cheap", 150e-6)
        assert "differs from that of dear/as_is on at most" in said and "Agreement is not accuracy" in said
        assert "with audits of 2% of requests" in said
        own = f"+models.cheap.base_url={server.url}", "+models.cheap.output_price=3"
        said, reply = asyncio.run(serve_and_ask(*provider, *own))
        assert "polyroute status" in said and reply.polyroute["cost"] == 250e-6


def test_the_password_of_state_reaches_the_database_and_nothing_else(tmp_path, server, postgres_url, caplog):
    _, router = saved(tmp_path, tickets.router())
    server.script("refund")
    state, project = f"state={postgres_url}", Project(tmp_path)
    overrides = router, state, "provider=vllm", f"provider.base_url={server.url}", "audit.share=1"
    with project.serve(*overrides, port=0, workers=0) as service:
        chat(client_of(service.url), tickets.TICKET, [tickets.SYSTEM])
    assert "1 of 1 requests compared" in str(project.status(state))
    assert "state=postgresql://tests@" in str(service) and not (tmp_path / "state.db").exists()
    files = [path.read_text(errors="replace") for path in tmp_path.rglob("*") if path.is_file()]
    assert not any(postgres.PASSWORD in text for text in (*files, str(service), caplog.text))


@cache
def economy_router():
    """Its cheapest route replies in English, and the dearest is never right."""
    accuracy = {"small/translate": 0.8, "middle/native": 0.6, "big/native": 0.9, "useless/native": 0.0}
    costs = dict(zip(accuracy, (0.001, 0.005, 0.01, 0.02), strict=True))
    return proxy.trained(
        toy.hard_rows(40, accuracy, costs),
        tuple(accuracy),
        "economy",
        "policy.tolerance=30",
        "policy.language_tolerance=100",
    )


def serve_economy(root, server, *overrides, models=("small", "middle", "big", "useless")):
    listed = [
        f"+models.{name}.{each}" for name in models for each in (f"base_url={server.url}", f"id={name}")
    ]
    return Project(root).serve(f"router={root / 'router'}", *listed, *overrides, port=0, workers=0)


def test_translations_count_in_the_cost_that_is_promised(tmp_path, server):
    translations, replacements = uncounted_calls(economy_router().saved, unreadable_share=0.02)
    assert (
        "adds about 10% of the best" in translations
        and "big/native. Here that adds up to 2.0%" in replacements
    )
    saved(tmp_path, economy_router())
    with serve_economy(tmp_path, server, "translate_reply=false") as service:
        assert "Expected cost: 10% of the best route's." in str(service)
    with serve_economy(tmp_path, server) as service:
        assert "Expected cost: 20% of the best route's, translations included." in str(service)
    with pytest.raises(UserError, match="No rule is as cheap"):
        serve_economy(tmp_path, server, "max_cost=0.15")


def test_an_untrained_rule_is_served_with_only_the_models_that_it_asks(tmp_path, server):
    saved(tmp_path, economy_router())
    with serve_economy(tmp_path, server, "rule=agreement", models=("small", "middle", "big")) as service:
        assert chat(client_of(service.url)).polyroute["asked"] == ["small/translate", "middle/native"]


def test_mlflow_serves_the_router(root):
    import mlflow.pyfunc

    project = Project(root)
    project.import_responses(write_rows(root / "rows.jsonl", toy.rows(30, routes=toy.ROUTES[:2])))
    folder = str(
        project.train(
            "classifier=linear",
            "split=paper",
            "split.train_share=0.8",
            "policy.fallback=false",
            model="toy",
            jobs=1,
        ).folder
        / "router"
    )
    assert Path(mlflow.pyfunc.get_model_dependencies(folder)).read_text().startswith("polyroute")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    tools = Path(POLYROUTE).parent
    command = [tools / "mlflow", "models", "serve", "-m", folder, "--env-manager", "local", "-p", str(port)]
    row = {"question": QUESTION, "native": WRONG, "translate": RIGHT}
    environment = os.environ | {"PATH": f"{tools}{os.pathsep}{os.environ['PATH']}"}
    with subprocess.Popen(command, env=environment, cwd=root, start_new_session=True) as process:
        try:
            reply = None
            while reply is None and process.poll() is None:
                time.sleep(0.2)
                with suppress(httpx2.ConnectError):
                    url = f"http://127.0.0.1:{port}/invocations"
                    reply = httpx2.post(url, json={"dataframe_records": [row]}, timeout=120)
        finally:
            os.killpg(process.pid, signal.SIGTERM)
    assert reply.json()["predictions"][0]["answer"] == "9"


def test_the_small_install_lists_only_the_projects_own_requirements():
    listed = (REPOSITORY / "src/polyroute/serving/requirements.txt").read_text().splitlines()
    declared = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["dependencies"]
    assert {line for line in listed if not line.startswith("#")} <= set(declared)
