"""A real small model, decoded in packed steps and in int8."""

import asyncio
import math

import pytest
import torch

from polyroute import RequestFailed, UserError
from polyroute.backends.local import LocalModel
from polyroute.backends.local.attention import attend
from polyroute.chat.calls import Call
from tests.conftest import hub_model

pytestmark = pytest.mark.slow
LEAD = "Answer in a few words, and be exact. "
PROMPTS = [
    LEAD + text
    for text in ("What is the capital of France?", "Name a colour.", "What is two times four, please?")
]


@pytest.fixture(scope="module")
def name():
    return hub_model("HuggingFaceTB/SmolLM2-135M-Instruct")


def ask(model, calls):
    async def run():
        async with model.session() as session:
            return await asyncio.gather(*map(session.send, calls), return_exceptions=True)

    return asyncio.run(run())


def test_packed_decoding_gives_what_transformers_gives(name):
    import transformers

    # With room for two, the third prompt joins midway and starts from an earlier one's keys.
    calls = [
        Call(Call.of(text).messages, max_tokens=limit) for text, limit in zip(PROMPTS, (6, 2, 5), strict=True)
    ]
    replies = ask(LocalModel(id=name, batch_size=2, device="cpu"), calls)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype="float32")
    for call, reply in zip(calls, replies, strict=True):
        inputs = tokenizer.apply_chat_template(
            list(call.messages), add_generation_prompt=True, return_tensors="pt"
        )
        tokens = model.generate(**inputs, max_new_tokens=call.max_tokens, do_sample=False)[
            0, inputs.input_ids.shape[1] :
        ]
        assert (reply.read().text, reply.read().completion_tokens) == (
            tokenizer.decode(tokens, skip_special_tokens=True).strip(),
            len(tokens),
        )


def test_a_finished_reply_leaves_the_batch_and_a_shared_start_is_read_once(name):
    from polyroute.backends.local.drafts import Draft
    from polyroute.backends.local.loading import load
    from polyroute.backends.local.packed import PackedDecoder

    _, model = load(name, "cpu", "auto")
    read = []
    hook = model.register_forward_pre_hook(
        lambda _, args, kwargs: read.append(kwargs["counts"]), with_kwargs=True
    )
    drafts = [Draft([*range(100, 110), last], limit, None) for last, limit in ((200, 3), (201, 1), (202, 2))]
    decoder = PackedDecoder(model, 2, 0)
    while unfinished := [draft for draft in drafts if not draft.finish_reason]:
        decoder.advance(decoder.pick(unfinished))
    hook.remove()
    assert read == [[11, 11], [1, 1], [1, 1]]


def test_int8_stays_near_float32_and_is_stored_apart(name):
    calls = [Call(Call.of(text).messages, top_logprobs=5, max_tokens=1) for text in PROMPTS]
    exact, rough = (LocalModel(id=name, precision=precision, device="cpu") for precision in ("auto", "int8"))
    for first, second in zip(ask(exact, calls), ask(rough, calls), strict=True):
        [token], [other] = first.tokens(), second.tokens()
        assert math.exp(dict(other.alternatives)[token.text]) == pytest.approx(
            math.exp(token.logprob), abs=0.15
        )
    assert rough.settings() == {**exact.settings(), "precision": "int8"} != exact.settings()


def test_samples_differ_and_a_prompt_past_the_context_fails_alone(name):
    calls = [*[Call.of("Tell me a story.")] * 4, Call.of("word " * 9000)]
    *samples, too_long = ask(LocalModel(id=name, temperature=2, max_tokens=4, device="cpu"), calls)
    assert len({reply.read().text for reply in samples}) > 1
    assert isinstance(too_long, RequestFailed) and "longer than" in str(too_long)


def test_int8_names_the_models_that_it_runs():
    with pytest.raises(UserError, match="this is t5"):
        ask(LocalModel(id=hub_model("google/flan-t5-small"), precision="int8"), [])


@pytest.mark.parametrize("new", [1, 3])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(("heads", "shared_heads", "size"), [(32, 8, 64), (6, 6, 10)])
def test_attention_is_pytorchs_and_ignores_the_spare_room(new, dtype, heads, shared_heads, size):
    torch.manual_seed(0)
    queries, held = torch.randn(new, heads, size) / 4, torch.randn(2, shared_heads, 50, size).to(dtype)
    held[:, :, 37:] = torch.nan
    all_queries = torch.cat([torch.zeros(37 - new, heads, size), queries]).transpose(0, 1)
    expected = torch.nn.functional.scaled_dot_product_attention(
        all_queries, *held[:, :, :37].float(), is_causal=True, scale=1.0, enable_gqa=True
    )
    torch.testing.assert_close(attend(queries, held, 37), expected.transpose(0, 1)[-new:])
