"""Linear layers with 8-bit weights and activations, for x86 CPUs. Importing this loads PyTorch.

Weights have a scale per output, and activations one per token. A few input channels of a transformer are far
larger than the rest and would take a token's whole range, so part of their size is moved into the weights
(SmoothQuant, Xiao et al. 2023).
"""

import platform
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numba
import numpy as np
import torch
from safetensors import safe_open
from torch import Tensor, nn

from polyroute.base.errors import UserError

_ZERO_POINT = 128
_SMALLEST = 1e-8
# Weights are converted this many rows at a time, which stay in the processor's cache.
_BLOCK_ROWS = 64
# The share of a channel's size that moves into the weights.
_SMOOTHING = 0.5
_SAMPLE_TEXT = (
    "Answer the following question, in English. First work out the most effective strategy for solving "
    "it, and state that strategy. Then apply it step by step. What was the cause?\n"
    "Beantworte die folgende Frage auf Deutsch. Finde zuerst die wirksamste Lösungsstrategie und nenne "
    "sie. Wende sie dann Schritt für Schritt an. Was war die Ursache?\n"
    "请用中文回答下面的问题。首先找出并说明解决该问题最有效的策略，然后按照该策略一步一步地解答。 "
    "原因是什么？\n"
    "Responde a la siguiente pregunta en español. Primero determina la estrategia más eficaz para "
    "resolverla y exponla. Después aplícala paso a paso. ¿Cuál fue la causa?\n"
    "次の質問に日本語で答えてください。まず最も効果的な解き方の方針を考えて述べ、次にその方針に沿って"
    "一歩ずつ解いてください。 原因は何でしたか？\n"
    "निम्नलिखित प्रश्न का उत्तर हिंदी में दीजिए। पहले इसे हल करने की सबसे प्रभावी रणनीति तय करके बताइए।"
    " फिर उसे चरण दर चरण लागू कीजिए। इसका कारण क्या था?\n"
    "1. There are 12 × $3.50 = 42, and (42 - 7) / 5 = 7.\nA. yes\nB. no\n\n**Answer: B**"
)


def _largest(values: Tensor, dim: int) -> Tensor:
    return values.abs().amax(dim=dim).clamp_(min=_SMALLEST)


def has_vnni() -> bool:
    """Whether the processor has the instructions that make 8-bit products fast."""
    return torch.cpu._is_vnni_supported()


def _weight_levels() -> int:
    """Without VNNI instructions, products are summed in 16 bits, which full-range weights would overflow."""
    return 127 if has_vnni() else 63


@numba.njit(nogil=True, fastmath=True, error_model="numpy")
def _to_levels(rows: np.ndarray, factors: np.ndarray, top_level: int) -> tuple[np.ndarray, np.ndarray]:
    """`rows * factors` as bytes around the zero point, and each row's scale.

    Compiled, it reads a row once. PyTorch takes six passes, which cost a third as much as the product.
    """
    levels, scales = np.empty(rows.shape, np.uint8), np.empty((len(rows), 1), np.float32)
    row = np.empty(len(factors), np.float32)
    # The maximum of integers is vectorised, and floats without their sign are ordered as their bits are.
    bits = row.view(np.int32)
    for token in range(len(rows)):
        largest_bits = np.int32(0)
        for channel in range(len(row)):
            row[channel] = rows[token, channel] * factors[channel]
        for channel in range(len(row)):
            largest_bits = max(largest_bits, np.int32(bits[channel] & 0x7FFFFFFF))
        largest = float(np.int32(largest_bits).view(np.float32))
        scales[token, 0] = max(largest, _SMALLEST) / top_level
        # Adding a half makes the cast, which cuts off, round to the nearest.
        per_unit, middle = np.float32(1) / scales[token, 0], np.float32(_ZERO_POINT + 0.5)
        for channel in range(len(row)):
            levels[token, channel] = np.int32(row[channel] * per_unit + middle)
    return levels, scales


class Int8Linear(nn.Module):
    """Stands in for a linear layer. It measures its first input, and quantises the weights to suit that."""

    def __init__(self, read_weight: Callable[[], Tensor], bias: Tensor | None) -> None:
        super().__init__()
        self._read_weight: Callable[[], Tensor] | None = read_weight
        self._bias = None if bias is None else bias.data.float()

    def _quantise(self, weight: Tensor, sample: Tensor) -> None:
        # Each token counts alike, since each has its own scale. The first is often many times the rest.
        even_sample = sample / sample.norm(dim=1, keepdim=True).clamp(min=_SMALLEST)
        blocks = weight.split(_BLOCK_ROWS)
        input_sizes = _largest(even_sample, dim=0)
        # A channel that is silent in the sample may not be in other text, and would then be blown up.
        input_sizes.clamp_(min=float(input_sizes.median()))
        weight_sizes = _largest(torch.stack([_largest(block.float(), dim=0) for block in blocks]), dim=0)
        shift = (input_sizes**_SMOOTHING / weight_sizes ** (1 - _SMOOTHING)).numpy()
        levels, scales = torch.empty(weight.shape, dtype=torch.int8), []
        for block, own_levels in zip(blocks, levels.split(_BLOCK_ROWS), strict=True):
            unsigned, own_scales = _to_levels(block.float().numpy(), shift, _weight_levels())
            np.subtract(unsigned, _ZERO_POINT, out=own_levels.numpy().view(np.uint8))
            scales.append(own_scales)
        self._input_factors, self._weight_scales = 1 / shift, torch.from_numpy(np.vstack(scales).ravel())
        self._weight_zeros = torch.zeros(len(weight), dtype=torch.int64)
        self._packed = torch.ops.onednn.qlinear_prepack(levels, None)

    def forward(self, inputs: Tensor) -> Tensor:
        rows = inputs.reshape(-1, inputs.shape[-1])
        if self._read_weight:
            self._quantise(self._read_weight(), rows)
            self._read_weight = None
        levels, token_scales = map(
            torch.from_numpy, _to_levels(rows.contiguous().numpy(), self._input_factors, 127)
        )
        outputs = torch.ops.onednn.qlinear_pointwise(
            levels, 1.0, _ZERO_POINT, self._packed, self._weight_scales, self._weight_zeros,
            None, 1.0, 0, torch.float32, "none", [], "",
        )  # fmt: skip
        if self._bias is None:
            outputs *= token_scales
        else:
            torch.addcmul(self._bias, outputs, token_scales, out=outputs)
        return outputs.reshape(*inputs.shape[:-1], -1)


def is_supported() -> bool:
    return platform.machine().lower() in ("x86_64", "amd64") and torch.backends.mkldnn.is_available()


def sample_text() -> str:
    """The text on which a model is measured. No dataset shapes it, and an edit would change the weights."""
    return _SAMPLE_TEXT


def quantise(model: nn.Module, run_sample: Callable[[], object], files: Sequence[Path] = ()) -> None:
    """Make a model's linear layers 8-bit, and the rest float32. `run_sample` puts typical text through it.

    Weights that are in the safetensors `files` are read from there one at a time. The model's own map of
    those files would keep every page that was read in memory until the last layer is done.
    """
    if not is_supported():
        raise UserError("int8 needs an x86 processor. Set the precision to float32.")
    homes = {name: file for file in files for name in safe_open(file, "pt").keys()}  # noqa: SIM118

    def read_weight(name: str, loaded: Tensor) -> Tensor:
        return safe_open(homes[name], "pt").get_tensor(name) if name in homes else loaded

    for name, layer in list(model.named_modules()):
        if isinstance(layer, nn.Linear):
            model.set_submodule(
                name, Int8Linear(partial(read_weight, f"{name}.weight", layer.weight.data), layer.bias)
            )
    model.float()
    with torch.inference_mode():
        run_sample()
