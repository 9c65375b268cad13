"""Attention of one draft's new tokens, on a CPU.

`queries` are [token, head, size]. `kv` is one layer's KV cache, [key or value, KV head, token, size]. Its
first `total` tokens are in use, the new ones last.
"""

from collections.abc import Callable
from functools import cache

import numba
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

_compiled = numba.njit(nogil=True, fastmath=True, error_model="numpy")


@_compiled
def _widened(bits: np.uint16) -> np.float32:
    """A bfloat16 is the upper half of a float32."""
    return np.uint32(np.uint32(bits) << 16).view(np.float32)


@cache
def _bfloat16_products(group: int, size: int) -> tuple[Callable[..., np.ndarray], ...]:
    """Queries times keys, and weights times values. With these sizes as constants, the loops are unrolled.

    PyTorch's own 16-bit attention takes two to six times as long, depending on the processor.
    """

    @_compiled
    def match(queries: np.ndarray, keys: np.ndarray, total: int) -> np.ndarray:
        scores = np.empty((len(keys), group, total), np.float32)
        for head in range(len(keys)):
            for token in range(total):
                for member in range(group):
                    score = np.float32(0)
                    for channel in range(size):
                        score += queries[head, member, channel] * _widened(keys[head, token, channel])
                    scores[head, member, token] = score
        return scores

    @_compiled
    def mix(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
        outputs = np.zeros((len(values), group, size), np.float32)
        for head in range(len(values)):
            for token in range(weights.shape[2]):
                for member in range(group):
                    weight = weights[head, member, token]
                    for channel in range(size):
                        outputs[head, member, channel] += weight * _widened(values[head, token, channel])
        return outputs

    return match, mix


def _attend_one(queries: Tensor, kv: Tensor, total: int) -> Tensor:
    """Attention for one token. It is memory-bound, so the query heads of a KV head read that head once."""
    grouped = queries.view(kv.shape[1], -1, kv.shape[3])
    if kv.dtype == torch.bfloat16:
        match, mix = _bfloat16_products(*grouped.shape[1:])
        keys, values = kv.view(torch.uint16).numpy()
        weights = torch.from_numpy(match(grouped.numpy(), keys, total)).softmax(-1)
        return torch.from_numpy(mix(weights.numpy(), values)).view(queries.shape)
    filled = kv[:, None, :, :total]
    return scaled_dot_product_attention(grouped[None], filled[0], filled[1], scale=1.0).view(queries.shape)


def _attend_many(queries: Tensor, kv: Tensor, total: int) -> Tensor:
    """Attention for a prompt's tokens. It is compute-bound, and fastest in float32."""
    causal = torch.ones(len(queries), total, dtype=torch.bool).tril(total - len(queries))
    keys, values = kv[:, None, :, :total].float()
    outputs = scaled_dot_product_attention(
        queries.transpose(0, 1)[None], keys, values, causal, scale=1.0, enable_gqa=True
    )
    return outputs[0].transpose(0, 1)


def attend(queries: Tensor, kv: Tensor, total: int) -> Tensor:
    """The queries are float32 and already scaled. The outputs have their shape."""
    return (_attend_one if len(queries) == 1 else _attend_many)(queries, kv, total)
