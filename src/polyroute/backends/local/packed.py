"""Continuous batching on a CPU: one token at a time, for many replies at once.

The new tokens of all drafts pass through the model as one row, so nothing is padding, and only attention
treats the drafts apart. A finished reply leaves at once and a waiting prompt takes its place. A prompt that
begins like an earlier one starts from that one's KV cache (prefix caching).
"""

from dataclasses import dataclass, field
from itertools import takewhile
from operator import eq
from typing import Any

import torch
import transformers
from torch import Tensor

from polyroute.backends.int8 import Int8Linear
from polyroute.backends.local.attention import attend
from polyroute.backends.local.drafts import Draft
from polyroute.backends.local.padded import end_tokens

ATTENTION = "polyroute_packed"
# The families whose layers are all plain causal attention, unless their config sets a sliding window.
_MODEL_TYPES = {"granite", "llama", "mistral", "qwen2", "qwen3", "smollm3"}
# New prompts join a step until it has this many tokens, which is enough to keep the cores busy.
_STEP_TOKENS = 256
# No new prompt joins while the keys and values take more than this.
_CACHE_BYTES = 3_000_000_000
_GROWTH_TOKENS = 64
_TOP_K = 50  # What `transformers` samples from, unless the model says otherwise.


def can_pack(config: Any) -> bool:
    return config.model_type in _MODEL_TYPES and not getattr(config, "sliding_window", None)


@dataclass
class _KvCache:
    """One draft's KV cache: the tokens read so far and, by layer, [key or value, head, token, size]."""

    tokens: list[int] = field(default_factory=list)
    layers: dict[int, Tensor] = field(default_factory=dict)

    def shared_with(self, tokens: list[int]) -> int:
        """The length of the prefix that it shares with these tokens."""
        return sum(takewhile(bool, map(eq, self.tokens, tokens)))

    def start_of(self, count: int) -> "_KvCache":
        return _KvCache(
            self.tokens[:count], {layer: held[:, :, :count].clone() for layer, held in self.layers.items()}
        )

    def extended(self, layer: int, fresh: Tensor) -> Tensor:
        """One layer's keys and values, with those of the new tokens added, and room for more behind them."""
        start, held = len(self.tokens), self.layers.get(layer)
        end = start + fresh.shape[2]
        if held is None or held.shape[2] < end:
            old, held = held, fresh.new_empty(*fresh.shape[:2], end + _GROWTH_TOKENS, fresh.shape[3])
            if old is not None:
                held[:, :, :start] = old[:, :, :start]
            self.layers[layer] = held
        held.narrow(2, start, end - start).copy_(fresh)
        return held


def _attend(
    module: Any, query: Tensor, key: Tensor, value: Tensor, mask: None, *,
    scaling: float, pasts: list[_KvCache], counts: list[int], past_dtype: torch.dtype, **_: Any,
) -> tuple[Tensor, None]:  # fmt: skip
    """Attention for one row that holds `counts` new tokens of each draft in turn."""
    query_parts = (query[0].transpose(0, 1).float() * scaling).contiguous().split(counts)
    fresh_parts = torch.cat([key, value]).to(past_dtype).split(counts, dim=2)
    outputs = [
        attend(queries, past.extended(module.layer_idx, fresh), len(past.tokens) + len(queries))
        for past, queries, fresh in zip(pasts, query_parts, fresh_parts, strict=True)
    ]
    return torch.cat(outputs)[None].to(query.dtype), None


transformers.AttentionInterface.register(ATTENTION, _attend)


def _processors(config: Any, temperature: float | None) -> Any:
    """What `transformers` does to the logits before it picks a token, by the model's generation config."""
    steps: list[Any] = []
    if config.repetition_penalty not in (None, 1):
        steps.append(transformers.RepetitionPenaltyLogitsProcessor(config.repetition_penalty))
    if temperature:
        steps.append(transformers.TemperatureLogitsWarper(temperature))
        if top_k := _TOP_K if config.top_k is None else config.top_k:
            steps.append(transformers.TopKLogitsWarper(top_k))
        steps.append(transformers.TopPLogitsWarper(config.top_p or 1.0))
    return transformers.LogitsProcessorList(steps)


class PackedDecoder:
    """The decoder for a model that was loaded with this module's `ATTENTION`."""

    def __init__(self, model: Any, batch_size: int, temperature: float | None) -> None:
        self._model, self._batch_size, self._samples = model, batch_size, bool(temperature)
        self._processors, self._ends = _processors(model.generation_config, temperature), end_tokens(model)
        self._pasts: dict[Draft, _KvCache] = {}
        # Beside 8-bit layers, half precision loses nothing that shows, and twice as many replies fit.
        self._past_dtype = torch.bfloat16 if isinstance(model.lm_head, Int8Linear) else model.dtype

    def pick(self, unfinished: list[Draft]) -> list[Draft]:
        """The drafts that are under way, and as many new ones as there is room for."""
        batch = [draft for draft in unfinished if draft in self._pasts]
        known = list(self._pasts.values())  # With those that have just finished.
        self._pasts = {draft: self._pasts[draft] for draft in batch}
        held = sum(layer.nbytes for past in self._pasts.values() for layer in past.layers.values())
        tokens = len(batch)
        for draft in (draft for draft in unfinished if not draft.tokens):
            if len(batch) >= self._batch_size or tokens >= _STEP_TOKENS or held > _CACHE_BYTES:
                break
            self._pasts[draft] = self._shared_start(draft.prompt, known)
            batch.append(draft)
            tokens += len(draft.prompt) - len(self._pasts[draft].tokens)
        return batch

    @torch.inference_mode()
    def advance(self, batch: list[Draft]) -> None:
        pasts = [self._pasts[draft] for draft in batch]
        unread = [
            (draft.prompt + draft.tokens)[len(past.tokens) :]
            for draft, past in zip(batch, pasts, strict=True)
        ]
        counts = [len(tokens) for tokens in unread]
        positions = [
            len(past.tokens) + n for past, count in zip(pasts, counts, strict=True) for n in range(count)
        ]
        try:
            output = self._model(
                input_ids=torch.tensor([[token for tokens in unread for token in tokens]]),
                position_ids=torch.tensor([positions]),
                logits_to_keep=torch.tensor(counts).cumsum(0) - 1,
                use_cache=False,
                pasts=pasts,
                counts=counts,
                past_dtype=self._past_dtype,
            )
        except BaseException:
            self._pasts = {}  # Some layers have the new tokens, and some do not.
            raise
        for draft, past, tokens, logits in zip(batch, pasts, unread, output.logits[0], strict=True):
            past.tokens += tokens
            draft.add(self._next_token(past.tokens, logits), logits, self._ends)

    def _next_token(self, before: list[int], logits: Tensor) -> int:
        scores = (
            self._processors(torch.tensor([before]), logits[None].float())[0] if self._processors else logits
        )
        return int(torch.multinomial(scores.softmax(-1), 1) if self._samples else scores.argmax())

    @staticmethod
    @torch.inference_mode()
    def _shared_start(prompt: list[int], known: list[_KvCache]) -> _KvCache:
        """The cache of the prompt's longest known prefix. Its last token is always read anew."""
        lengths = [past.shared_with(prompt[:-1]) for past in known]
        return known[lengths.index(max(lengths))].start_of(max(lengths)) if any(lengths) else _KvCache()
