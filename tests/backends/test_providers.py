"""The presets, each pointed at a loopback server, and what their providers' errors lead to."""

import asyncio
import json
from functools import partial

import pytest
from omegaconf import OmegaConf

from polyroute import Endpoint, RequestFailed, Response, UserError
from polyroute.backends.connection import Connection
from polyroute.chat.calls import Call
from polyroute.generation.hosts import uneven_serving
from polyroute.generation.runner import Job
from polyroute.project.config import build_model
from polyroute.store import Store
from tests.conftest import succeed
from tests.jobs import KEY, examples, make_job, only_response, responses
from tests.server import Server, completion
from tests.toy import config, strategy

NO_SAMPLING = {"max_completion_tokens": 4096}
ANY_HOST = {"provider": {"require_parameters": True}}


@pytest.fixture
def job(server, tmp_path):
    return partial(make_job, server.url, tmp_path)


@pytest.fixture
def preset(server, monkeypatch):
    """Makes a preset's endpoint, with the test server in place of the real one."""

    def make(provider, model_id="m", *overrides):
        given = ["model.name=m", f"model.id={model_id}", f"provider.base_url={server.url}", *overrides]
        composed = config(f"provider={provider}", "model=custom", command="generate")  # Cached, and slow.
        endpoint = build_model(OmegaConf.merge(composed, OmegaConf.from_dotlist(given)))
        if endpoint.provider.api_key_env:
            monkeypatch.setenv(endpoint.provider.api_key_env, KEY)
        return endpoint

    return make


def ask(endpoint, call=None, **options):
    async def asking():
        async with Connection(endpoint) as connection:
            return (await connection.send(call or Call.of("?"), **options)).read()

    return asyncio.run(asking())


def error(status, message, headers=None, **fields):
    return status, {"error": {"message": message, **fields}}, headers or {}


@pytest.mark.parametrize(
    ("provider", "model_id", "thinking", "fields"),
    [
        ("openai", "gpt-5-mini", "null", NO_SAMPLING),
        ("openai", "o4-mini", "true", {**NO_SAMPLING, "reasoning_effort": "medium"}),
        ("openai", "gpt-4o", "null", {**NO_SAMPLING, "temperature": 0}),
        ("azure", "my-gpt-5.1", "false", {**NO_SAMPLING, "reasoning_effort": "none"}),
        ("anthropic", "claude-haiku-4-5-20251001", "null", {"max_tokens": 4096, "temperature": 0}),
        ("anthropic", "claude-opus-4-7", "null", {"max_tokens": 4096}),
        (
            "anthropic",
            "claude-sonnet-4-5",
            "true",
            {"max_tokens": 4096, "thinking": {"type": "enabled", "budget_tokens": 2048}},
        ),
        (
            "gemini",
            "gemini-2.5-flash",
            "false",
            {"max_tokens": 4096, "temperature": 0, "reasoning_effort": "none"},
        ),
        ("deepseek", "m", "false", {"max_tokens": 4096, "temperature": 0, "thinking": {"type": "disabled"}}),
        (
            "anthropic",
            "claude-opus-4-7",
            "true",
            {"max_tokens": 4096, "thinking": {"type": "enabled", "budget_tokens": 2048}},
        ),
        ("anthropic", "claude-opus-5-5", "true", {"max_tokens": 4096}),
        ("gemini", "gemini-3.6-flash", "null", {"max_tokens": 4096}),
        ("openrouter", "openai/gpt-5.6", "null", {"max_tokens": 4096, **ANY_HOST}),
        ("openrouter", "anthropic/claude-haiku-5.5", "null", {"max_tokens": 4096, **ANY_HOST}),
        (
            "openrouter",
            "anthropic/claude-sonnet-4.5",
            "null",
            {"max_tokens": 4096, "temperature": 0, **ANY_HOST},
        ),
        ("ollama", "m", "null", {"max_tokens": 4096, "temperature": 0}),
    ],
)
def test_a_preset_sends_what_its_provider_takes(server, preset, provider, model_id, thinking, fields):
    ask(preset(provider, model_id, f"model.thinking={thinking}"))
    assert server.requests[0].body == {
        "model": model_id,
        "messages": [{"role": "user", "content": "?"}],
        **fields,
    }


def test_a_variant_keeps_a_clients_fields_and_hands_back_a_429(server, preset):
    server.script(error(429, f"slow down, {KEY}", {"Retry-After": "7"}))
    system = {"role": "system", "content": "Be brief."}
    with pytest.raises(RequestFailed) as failure:
        call = Call((system, *Call.of("?").messages), fields={"max_tokens": 9, "user": "u"})
        ask(preset("openai"), call, retries=0)
    [request] = server.requests
    assert (request.body["max_completion_tokens"], request.body["user"]) == (9, "u")
    assert "max_tokens" not in request.body and request.body["messages"][0] == system
    assert (failure.value.status, failure.value.retry_after) == (429, 7)
    assert json.loads(failure.value.body) == {"error": {"message": "slow down, ***"}}


def test_azure_gets_its_version_and_key_header_and_no_redirect_takes_the_key(server, preset):
    with Server() as elsewhere, pytest.raises(RequestFailed, match="307"):
        server.script((307, {}, {"Location": f"{elsewhere.url}/chat/completions"}))
        ask(preset("azure", "m", "provider.api_version=2024-10-21"))
    [request] = server.requests
    assert (request.path, request.headers["api-key"]) == ("/v1/chat/completions?api-version=2024-10-21", KEY)
    assert not elsewhere.requests


def test_a_version_may_stand_in_the_base_url(server):
    ask(Endpoint(id="m", provider={"base_url": f"{server.url}?api-version=2024-10-21"}))
    assert server.requests[0].path == "/v1/chat/completions?api-version=2024-10-21"


def test_openais_variables_go_to_openai_alone(server, preset, monkeypatch):
    for name in ("OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "private")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: private")
    ask(preset("vllm"))
    ask(preset("openai"))
    other, own = (request.headers for request in server.requests)
    assert (
        "private" not in other.values() and own["openai-organization"] == own["openai-project"] == "private"
    )


def test_the_environments_proxy_is_used(server, monkeypatch):
    with Server() as behind:
        monkeypatch.setenv("http_proxy", server.url.removesuffix("/v1"))
        monkeypatch.setenv("no_proxy", "")
        ask(Endpoint(id="m", provider={"base_url": behind.url}))
    assert server.requests[0].path == f"{behind.url}/chat/completions"


def test_openrouter_requires_parameters_and_pinned_hosts_are_a_setting(server, preset):
    free, pinned = (
        preset("openrouter"),
        preset("openrouter", "m", "provider.hosts=a", "provider.quantizations=[fp8]"),
    )
    ask(free.replace(extra_body={"provider": {"sort": "price"}}))
    ask(pinned)
    assert [request.body["provider"] for request in server.requests] == [
        {"require_parameters": True, "sort": "price"},
        {"require_parameters": True, "order": ["a"], "allow_fallbacks": False, "quantizations": ["fp8"]},
    ]
    assert free.settings() == preset("vllm").settings() != pinned.settings()


@pytest.mark.parametrize(
    ("reply", "fix"),
    [
        (
            error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'."),
            "token_limit_field=max_completion_tokens",
        ),
        (
            error(400, "max_tokens is too large: 4096. This model supports at most 2048."),
            "Lower model.max_tokens",
        ),
        (error(400, "Unsupported value: 'temperature' does not support 0."), "model.temperature=null"),
        (error(400, "Unrecognized request argument supplied: top_k"), "model.extra_body"),
        (error(400, "m is not a valid model ID"), "model.id=ID"),
        (error(403, "Unavailable", availability={"code": "region_restricted"}), "in your region"),
        (error(400, "Model Not Exist"), "model.id=ID"),
        (error(429, "You exceeded your current quota", code="insufficient_quota"), "Add credit"),
        (error(400, "Your credit balance is too low to access the API."), "Add credit"),
        (error(400, "You have reached your specified API usage limits."), "limit of the key"),
        (error(400, "messages[0].role: unknown variant `developer`"), "developer_role=system"),
        (error(403, "Key limit exceeded (total limit)."), "limit of the key"),
        (error(429, "Rate limit reached", {"Retry-After": "7200"}), "spent for 120 minutes"),
        ((400, [{"error": {"message": "API key not valid."}}], {}), "refused the API key"),
        (
            error(404, "No endpoints found that can handle the requested parameters."),
            "require_parameters=false",
        ),
    ],
)
def test_a_mistake_stops_the_job_in_its_first_wave_and_names_the_fix(server, job, reply, fix):
    server.script(reply)
    with pytest.raises(UserError, match=fix):
        job(50, provider={"concurrency": 4, "require_parameters": True}, extra_body={"top_k": 1}).run()
    assert len(server.requests) <= 4


@pytest.mark.parametrize(
    ("model_id", "reply", "fix"),
    [
        (
            "m",
            error(400, "Invalid 'top_logprobs': must be less than or equal to 5."),
            r"Add strategy.top_logprobs=5\.",
        ),
        (
            "gpt-5.6",
            error(400, "Unsupported parameter: 'logprobs'"),
            "thinking=false strategy.top_logprobs=5;",
        ),
        ("o3", error(403, "You are not allowed to request logprobs from this model"), "top_logprobs=0"),
        ("gemini", error(400, "Logprobs is not supported for this model."), "top_logprobs=0"),
    ],
)
def test_refused_log_probabilities_get_the_fix_that_loses_least(server, job, model_id, reply, fix):
    server.script(reply)
    with pytest.raises(UserError, match=fix):
        job(1, "direct", id=model_id).run()


def thinking_unless_told_not_to(request):
    is_off = request.body.get("thinking") == {"type": "disabled"}
    return "7" if is_off else completion("", "length", reasoning_content="First I")


@pytest.mark.parametrize("top_logprobs", [0, 20])
def test_direct_stores_nothing_of_a_model_that_only_thinks(server, job, top_logprobs):
    server.reply = thinking_unless_told_not_to
    asked = job(50, strategy("direct", f"strategy.top_logprobs={top_logprobs}"), {"concurrency": 2})
    with pytest.raises(UserError, match=r"all 16 tokens.*model\.thinking=false"):
        asked.run()
    assert not responses(asked) and len(server.requests) <= 2


@pytest.mark.parametrize("model", [("deepseek", "m"), ("anthropic", "claude-haiku-5-5")])
def test_direct_tells_a_known_thinker_not_to(server, preset, tmp_path, model):
    server.reply, direct = thinking_unless_told_not_to, strategy("direct", "strategy.top_logprobs=0")
    assert only_response(Job(Store(tmp_path), preset(*model), direct, "d", {"de": examples(1)})).text == "7"


@pytest.mark.parametrize(
    ("model_id", "per_million"), [("gpt-5.6", 60 + 375 + 100), ("gpt-4o", 600 + 375 + 100)]
)
def test_a_cache_has_its_own_prices(preset, model_id, per_million):
    endpoint = preset("openai", model_id, "model.input_price=1", "model.output_price=0")
    details = {"cached_tokens": 600, "cache_write_tokens": 300}
    usage = {"prompt_tokens": 1000, "completion_tokens": 1, "prompt_tokens_details": details}
    assert endpoint.cost(completion("7") | {"usage": usage}) == pytest.approx(per_million / 1e6)
    worst = endpoint.worst_case(Call.of("?"))
    assert worst.cost * 1e6 / worst.prompt_tokens == pytest.approx(1.25 if model_id == "gpt-5.6" else 1)


def test_a_mistake_in_words_that_are_new_stops_the_job_too(server, job):
    server.script(error(400, "computer says no"))
    with pytest.raises(UserError, match="computer says no"):
        job(50, provider={"concurrency": 1}).run()
    assert len(server.requests) == 8


def test_one_long_prompt_is_not_blamed_on_the_settings(server, job):
    server.script(error(400, "max_tokens plus your prompt exceed the context length"), "7")
    assert job(3, provider={"concurrency": 1}).run().total("generated") == 2


@pytest.mark.parametrize(
    "reply",
    [
        error(402, "wait", {"Retry-After": "0"}, metadata={"limit_source": "openrouter_in_flight_budget"}),
        error(429, "You exceeded your current quota", quotaId="GenerateRequestsPerMinute"),
    ],
)
def test_a_limit_that_passes_is_waited_out(server, job, reply):
    server.script(reply, "7")
    assert only_response(job()).text == "7"


def test_a_long_wait_is_shown_before_it_ends(server, preset, caplog):
    async def give_up_soon():
        async with preset("vllm").session() as session:
            waiting = asyncio.create_task(session.send(Call.of("?")))
            while not (caplog.text or waiting.done()):
                await asyncio.sleep(0.01)
            waiting.cancel()

    server.script(error(429, "slow down", {"Retry-After": "20"}), "7")
    asyncio.run(give_up_soon())
    assert "waiting 20 s" in caplog.text and len(server.requests) == 1


def test_a_full_context_is_reported(preset, caplog, monkeypatch):
    ask(preset("ollama"))
    assert not caplog.text
    monkeypatch.setenv("OLLAMA_CONTEXT_LENGTH", "150")
    ask(preset("ollama"))
    assert "context of 150 tokens" in caplog.text
    monkeypatch.setenv("OLLAMA_CONTEXT_LENGTH", "100")
    with pytest.raises(RequestFailed, match="the prompt was cut"):
        ask(preset("ollama"))


def test_uneven_hosts_and_reasoning_are_named():
    thought, bare, imported = Response("7", "hm", host="A"), Response("7", host="B"), Response("7")
    assert uneven_serving({"native": [thought], "translate": [thought], "other": [imported]}) == []
    hosts, reasoning = uneven_serving({"native": [thought], "translate": [thought, bare]})
    assert "native: A 100%; translate: A 50%, B 50%" in hosts and "translate: 1 of 2" in reasoning


@pytest.mark.slow
def test_generate_reports_that_another_route_had_another_host(server, root):
    model = [
        "model=llama",
        "provider=vllm",
        f"provider.base_url={server.url}",
        "dataset=sample",
        "dataset.limit=1",
    ]
    texts = []
    for name, host in (("native", "A"), ("translate", "B")):
        server.script(completion("A") | {"provider": host})
        texts.append(succeed(root, "generate", *model, f"strategy={name}"))
    assert "different hosts" not in texts[0] and "native: A 100%; translate: B 100%" in texts[1]


@pytest.mark.parametrize("model_id", ["claude-opus-4-7", "claude-opus-5-5"])
def test_a_thinking_claudes_calls_keep_their_keys(preset, model_id):
    switch = preset("anthropic", model_id, "model.thinking=true").settings()["switch"]
    assert switch == {"thinking": {"type": "adaptive"}, "temperature": None}


@pytest.mark.parametrize("model_id", ["claude-opus-5-5", "claude-sonnet-5-5", "claude-fable-5"])
def test_a_model_that_cannot_stop_thinking_gets_room_for_it(preset, model_id):
    body = preset("anthropic", model_id).request(Call(Call.of("?").messages, max_tokens=16))
    assert body["max_tokens"] == 4096 and "thinking" not in body
    with pytest.raises(UserError, match="cannot stop thinking"):
        preset("anthropic", model_id, "model.thinking=false").check()


def test_a_400_for_a_limit_that_thinking_used_up_asks_for_room(server, job):
    server.script(
        error(400, "Could not finish the message because max_tokens or model output limit was reached.")
    )
    with pytest.raises(UserError, match=r"all 16 tokens.*reasoning_effort=low"):
        job(1, strategy("direct", "strategy.top_logprobs=0")).run()
    assert job(1).run().total("failed") == 1


@pytest.mark.parametrize(("provider", "role"), [("deepseek", "system"), ("openai", "developer")])
def test_the_developer_role_is_sent_as_the_provider_takes_it(preset, provider, role):
    body = preset(provider).request(Call(({"role": "developer", "content": "Be brief."},)))
    assert body["messages"] == [{"role": role, "content": "Be brief."}]
