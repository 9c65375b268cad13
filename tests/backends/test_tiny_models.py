"""Local models that are made here, on a GPU if there is one. Each knows only which word follows which."""

import asyncio
import logging
from itertools import pairwise

import numpy as np
import pytest
import torch
import transformers
from tokenizers import AddedToken, Tokenizer, models, pre_tokenizers

from polyroute import UserError
from polyroute.backends.local import LocalModel
from polyroute.chat.calls import Call
from polyroute.features.embedding import Embedding
from polyroute.report.quality import Bleurt

SPECIAL = ["<unk>", "<pad>", "</s>", "<|user|>", "<|bot|>", "<|done|>", "<think>", "</think>", "<|other|>"]
WORDS = [*SPECIAL, "Hi", "Exact", "maybe", "A", "B", "junk"]
TURNS = "{% for m in messages %}<|user|> {{ m.content }} <|done|> {% endfor %}"
PLAIN = TURNS + "{% if add_generation_prompt %}<|bot|>{% endif %}"
OPENS_THINKING = TURNS + (
    "{% if add_generation_prompt %}<|bot|>{% if enable_thinking != false %} <think>\n{% endif %}{% endif %}"
)


def save_tokenizer(folder, template):
    words = Tokenizer(models.WordLevel({word: n for n, word in enumerate(WORDS)}, unk_token="<unk>"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    words.add_special_tokens([AddedToken(word, special=True) for word in SPECIAL])
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, unk_token="<unk>", pad_token="<pad>", eos_token="</s>", chat_template=template
    ).save_pretrained(folder)


def mistral(window):
    """With a sliding window it is decoded in padded batches, as all models on a GPU are."""
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2, "num_key_value_heads": 2}
    config = transformers.MistralConfig(
        vocab_size=len(WORDS), num_hidden_layers=1, sliding_window=window, eos_token_id=None, **sizes
    )
    return transformers.MistralForCausalLM(config)


@pytest.fixture(params=[None, 64], ids=["packed", "padded"])
def scripted(request, tmp_path):
    """Makes a model that says each of these texts on from any of its words, and else `junk`."""

    @torch.no_grad()
    def make(*texts, template=PLAIN, **settings):
        model = mistral(request.param)
        for weight in model.model.layers.parameters():
            weight.zero_()
        model.model.embed_tokens.weight.copy_(torch.eye(len(WORDS), 16))
        model.lm_head.weight.zero_()[WORDS.index("junk")] = 1
        for words in map(str.split, texts):
            for word, following in pairwise(words):
                model.lm_head.weight[WORDS.index(following), WORDS.index(word)] = 5
        model.save_pretrained(tmp_path)
        save_tokenizer(tmp_path, template)
        return LocalModel(id=str(tmp_path), **{"max_tokens": 8, **settings})

    return make


def send(model, *calls):
    async def run():
        async with model.session() as session:
            return await asyncio.gather(*map(session.send, calls))

    return asyncio.run(run())


def ask(model, call=None):
    return send(model, call or Call.of("Hi"))[0].read()


@pytest.mark.parametrize(
    ("end", "template"),
    [("</s>", PLAIN), ("<|done|>", PLAIN), ("<|user|>", PLAIN.replace(" <|done|>", ""))],
    ids=["tokenizer", "template", "next turn"],
)
def test_an_end_token_that_the_model_does_not_name_ends_the_reply(scripted, end, template):
    response = ask(scripted(f"<|bot|> A {end}", template=template))
    assert (response.text, response.finish_reason, response.completion_tokens) == ("A", "stop", 2)


def test_thinking_between_special_tokens_is_not_the_answer(scripted):
    response = ask(scripted("<|bot|> <think> maybe A </think> <|other|> B </s>"))
    assert (response.reasoning, response.text) == ("maybe A", "B")


@pytest.mark.parametrize(("limit", "text"), [(2, ""), (4, "B"), (8, "B")])
def test_thinking_that_the_template_opens_is_not_the_answer_even_if_cut_off(scripted, limit, text):
    response = ask(scripted("<think> maybe A </think> B </s>", template=OPENS_THINKING, max_tokens=limit))
    assert (response.reasoning, response.text) == ("maybe A", text)


def test_a_tag_in_the_question_opens_no_thinking(scripted):
    assert ask(scripted("<|bot|> A B", max_tokens=2), Call.of("Hi <think>")).text == "A B"


def test_thinking_is_switched_in_the_template_and_stored_apart(scripted):
    usual = scripted("<think> maybe </think> B </s>", "<|bot|> A </s>", template=OPENS_THINKING)
    on, off = usual.replace(thinking=True), usual.replace(thinking=False)
    assert (ask(on, Call(Call.of("Hi").messages, max_tokens=2)).text, ask(off).text) == ("B", "A")
    assert "thinking" not in usual.settings() and off.settings() == {**usual.settings(), "thinking": False}


def test_a_template_without_the_switch_is_pointed_out(scripted, caplog):
    with caplog.at_level(logging.WARNING):
        assert ask(scripted("<|bot|> A </s>", thinking=True)).text == "A"
    assert "no switch" in caplog.text


@pytest.mark.parametrize(
    "template",
    [
        "{% if messages[0].role == 'system' %}{{ raise_exception('No system role') }}{% endif %}" + PLAIN,
        PLAIN.replace("in messages", "in messages if m.role != 'system'"),
    ],
    ids=["refused", "dropped"],
)
def test_without_a_system_role_that_text_joins_the_question(scripted, template):
    model = scripted("<|bot|> A </s>", template=template)
    response = ask(model, Call(({"role": "system", "content": "Exact"}, *Call.of("Hi").messages)))
    assert response.text == "A" and response.prompt_tokens == ask(model).prompt_tokens + 1


def test_a_logged_message_in_parts_is_put_as_text(scripted):
    model = scripted("<|bot|> A </s>")
    call = Call(({"role": "user", "content": [{"type": "text", "text": "Hi"}]},))
    assert ask(model, call).prompt_tokens == ask(model).prompt_tokens


def test_a_template_that_refuses_the_messages_gets_a_clear_message(scripted):
    with pytest.raises(UserError, match="refuses these messages: Roles must alternate"):
        ask(scripted(template="{{ raise_exception('Roles must alternate') }}"))


@pytest.mark.parametrize("precision", ["auto", "float32", "bfloat16"])
@pytest.mark.parametrize("kind", ["chat", "seq2seq"])
def test_a_padded_batch_gives_each_prompt_what_it_gets_alone_on_a_cpu(tmp_path, kind, precision):
    torch.manual_seed(0)
    sizes = {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2}
    ids = {"vocab_size": len(WORDS), "decoder_start_token_id": 1, "pad_token_id": 1, "eos_token_id": 2}
    t5 = transformers.T5ForConditionalGeneration(transformers.T5Config(**sizes, **ids))
    (mistral(64) if kind == "chat" else t5).save_pretrained(tmp_path)
    save_tokenizer(tmp_path, PLAIN if kind == "chat" else None)
    model = LocalModel(id=str(tmp_path), max_tokens=3, precision=precision)
    calls = [Call(Call.of(text).messages, top_logprobs=20) for text in ("Hi", "A B maybe Hi Exact", "B A")]
    for call, reply in zip(calls, send(model, *calls), strict=True):
        [alone] = send(model.replace(device="cpu", precision="float32"), call)
        expected = pytest.approx(
            dict(alone.tokens()[0].alternatives), abs=1e-3 if precision == "float32" else 0.1
        )
        assert dict(reply.tokens()[0].alternatives) == expected


def test_samples_differ(tmp_path):
    torch.manual_seed(0)
    mistral(64).save_pretrained(tmp_path)
    save_tokenizer(tmp_path, PLAIN)
    replies = send(LocalModel(id=str(tmp_path), max_tokens=6, temperature=1), *[Call.of("Hi")] * 8)
    assert len({str(reply.body) for reply in replies}) > 1


def save_bert(folder, kind, **settings):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2, "num_hidden_layers": 1}
    config = transformers.BertConfig(vocab_size=len(WORDS), initializer_range=0.3, **sizes, **settings)
    kind(config).save_pretrained(folder)
    save_tokenizer(folder, None)
    return str(folder)


def test_the_encoder_gives_each_text_what_it_gets_alone_on_a_cpu(tmp_path):
    encoder = Embedding(model=save_bert(tmp_path, transformers.BertModel))
    exact, texts = encoder.replace(device="cpu", precision="float32"), ["A B maybe Hi Exact", "Hi", "B A"]
    alone = np.vstack([exact.rows([text]) for text in texts])
    assert encoder.rows(texts) == pytest.approx(alone, abs=0.03)
    assert abs(alone[0] - alone[1]).max() > 0.1


def test_bleurt_gives_each_pair_what_it_gets_alone_on_a_cpu(tmp_path):
    bleurt = Bleurt(checkpoint=save_bert(tmp_path, transformers.BertForSequenceClassification, num_labels=1))
    pairs = [("A B maybe", "Hi Exact"), ("Hi", "B")]
    alone = [bleurt.replace(device="cpu").score([pair])[0] for pair in pairs]
    assert bleurt.score(pairs) == pytest.approx(alone, abs=1e-3)
    assert abs(alone[0] - alone[1]) > 0.01
