"""`polyroute serve` as it is typed, on a router over two models that `generate` and `train` made."""

import os
import signal
import socket
import subprocess
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx2
import openai
import pytest

from tests import toy
from tests.conftest import POLYROUTE, REPOSITORY, latest, run_cli, succeed, write_rows
from tests.proxy import STALL, LiveServer, chat, client_of, serve_command, wait_until
from tests.server import Server
from tests.toy import QUESTION, RIGHT, WRONG

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def trained(new_root):
    """The root, and the override that names the router."""
    root = new_root()
    rows = toy.rows(40, model="small", routes=["native"]) + toy.rows(
        40, model="big-3.5", routes=["translate"]
    )
    succeed(root, "import", f"path={write_rows(root / 'rows.jsonl', rows)}")
    data = ["model=recorded", "model.name=small", "dataset.name=toy", "routes=[native,big-3.5/translate]"]
    succeed(root, "train", *data, "classifier=linear", "split=paper", "split.train_share=0.8")
    return root, f"router={latest(root, 'train', 'router')}"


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
        ]
        with serve_command(*trained, *overrides, LLM_API_KEY="key-of-big") as (_, url):
            client = openai.OpenAI(base_url=url, api_key="none")
            reply = client.chat.completions.create(
                model="any", messages=[{"role": "user", "content": QUESTION}]
            )
    assert (reply.polyroute["route"], reply.polyroute["answer"]) == ("big-3.5/translate", "9")
    [to_small], [to_big] = small.requests, big.requests
    assert (to_small.body["model"], to_big.body["model"]) == ("meta-llama/Llama-3.3-70B-Instruct", "large")
    assert "Translation:" in to_big.prompt and "Translation:" not in to_small.prompt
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
        with serve_command(root, *model, "route=mine", "deadline=2") as (process, url):
            assert chat(client_of(url)).polyroute["route"] == "mine"
            assert upstream.requests.pop().prompt.startswith("Be exact.")
            upstream.requests.clear()
            upstream.parts = [STALL]
            held = pool.submit(chat, client_of(url))
            wait_until(lambda: upstream.requests)
            process.terminate()
            assert held.exception().status_code == 504
            process.wait(20)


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
        ("router=latest", "There is no trained router"),
    ],
)
def test_a_mistaken_override_is_explained(tmp_path, overrides, message):
    code, text = run_cli(tmp_path, "serve", "model=llama", "provider=vllm", *overrides.split())
    assert code == 1 and message in text


def test_mlflow_serves_the_router(trained):
    import mlflow.pyfunc

    folder = trained[1].removeprefix("router=")
    assert Path(mlflow.pyfunc.get_model_dependencies(folder)).read_text().startswith("polyroute")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    tools = Path(POLYROUTE).parent
    command = [tools / "mlflow", "models", "serve", "-m", folder, "--env-manager", "local", "-p", str(port)]
    row = {"question": QUESTION, "native": WRONG, "big-3.5/translate": RIGHT}
    environment = os.environ | {"PATH": f"{tools}{os.pathsep}{os.environ['PATH']}"}
    with subprocess.Popen(command, env=environment, cwd=trained[0], start_new_session=True) as process:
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
