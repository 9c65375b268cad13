"""Loading a model and its tokenizer, in the precision that was asked for."""

import logging
from functools import cache
from pathlib import Path
from typing import Any

import torch
import transformers

from polyroute.backends import int8
from polyroute.backends.local import packed
from polyroute.backends.local.chat import ChatFormat
from polyroute.backends.local.drafts import Decoder, Draft
from polyroute.backends.local.padded import PaddedDecoder, end_tokens
from polyroute.base.errors import UserError

log = logging.getLogger(__name__)


def _quantise(tokenizer: Any, model: Any) -> None:
    if not is_packed(model):
        raise UserError(
            f"model.precision=int8 runs Llama, Granite, Mistral, Qwen and SmolLM models on a CPU, "
            f"and this is {model.config.model_type} on {model.device}. Leave it out."
        )
    sample = Draft(ChatFormat(tokenizer).encode([{"role": "user", "content": int8.sample_text()}]), 1, None)
    decoder = packed.PackedDecoder(model, 1, None)
    folder = Path(transformers.utils.cached_file(model.name_or_path, "config.json")).parent
    log.info("Quantising the model to int8")
    int8.quantise(
        model, lambda: decoder.advance(decoder.pick([sample])), sorted(folder.glob("model*.safetensors"))
    )


def is_packed(model: Any) -> bool:
    return model.device.type == "cpu" and packed.can_pack(model.config)


def decoder_for(tokenizer: Any, model: Any, batch_size: int, temperature: float | None) -> Decoder:
    if is_packed(model):
        return packed.PackedDecoder(model, batch_size, temperature)
    return PaddedDecoder(tokenizer, model, batch_size, temperature)


def _dtype(precision: str, device: str) -> Any:
    """`auto` is float32 on a CPU, and bfloat16 on a GPU that has it. int8 starts from the saved type."""
    if precision != "auto":
        return {"float32": torch.float32, "bfloat16": torch.bfloat16, "int8": "auto"}[precision]
    if device.startswith("cuda") and torch.cuda.is_bf16_supported(including_emulation=False):
        return torch.bfloat16
    return torch.float32 if device == "cpu" else "auto"


def default_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


@cache  # A multirun asks one model under several strategies.
def load(model_id: str, device: str, precision: str) -> tuple[Any, Any]:
    """The tokenizer and the model."""
    try:
        seq2seq = transformers.AutoConfig.from_pretrained(model_id).is_encoder_decoder
        kind = transformers.AutoModelForSeq2SeqLM if seq2seq else transformers.AutoModelForCausalLM
        model: Any = kind.from_pretrained(model_id, dtype=_dtype(precision, device)).to(device).eval()
        tokenizer: Any = transformers.AutoTokenizer.from_pretrained(
            model_id, padding_side="right" if seq2seq else "left"
        )
    except (OSError, ValueError, RuntimeError, AssertionError) as error:
        raise UserError(
            f"Could not load the model '{model_id}': {error}\n"
            f"Check model.id and model.device. Offline, run `hf download {model_id} --local-dir FOLDER` "
            "elsewhere and set model.id=FOLDER."
        ) from None
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    ends = sorted(end_tokens(model) | ChatFormat(tokenizer).end_tokens())
    model.generation_config.eos_token_id = ends or None
    if is_packed(model):
        model.set_attn_implementation(packed.ATTENTION)
    if precision == "int8":
        _quantise(tokenizer, model)
    return tokenizer, model
