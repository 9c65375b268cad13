"""The settings of a local model."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, Literal

from pydantic import PositiveInt

from polyroute.backends.backend import Backend, Generate

_CPU_BATCH, _GPU_BATCH = 64, 128


class LocalModel(Backend):
    """An encoder-decoder or a chat model. Without a `batch_size`, it takes one that suits the device."""

    batch_size: PositiveInt | None = None
    device: str | None = None
    precision: Literal["auto", "float32", "bfloat16", "int8"] = "auto"

    @property
    def capacity(self) -> int:
        """Several batches, so that prompts of like length can be put together."""
        return 3 * self._batch_size()

    def settings(self) -> dict[str, Any]:
        return {**super().settings(), **({} if self.precision == "auto" else {"precision": self.precision})}

    @asynccontextmanager
    async def session(self) -> AsyncIterator[Generate]:
        from polyroute.backends.local.loading import is_packed, load
        from polyroute.backends.local.packed import PackedDecoder
        from polyroute.backends.local.padded import PaddedDecoder
        from polyroute.backends.local.session import LocalSession

        tokenizer, model = load(self.id, self._device(), self.precision)
        settings = self._batch_size(), self.temperature
        decoder = (
            PackedDecoder(model, *settings)
            if is_packed(model)
            else PaddedDecoder(tokenizer, model, *settings)
        )
        yield LocalSession(self, tokenizer, decoder, getattr(model.config, "max_position_embeddings", None))

    def _device(self) -> str:
        from polyroute.backends.local.loading import default_device

        return self.device or ("cpu" if self.precision == "int8" else default_device())

    def _batch_size(self) -> int:
        return self.batch_size or (_CPU_BATCH if self._device() == "cpu" else _GPU_BATCH)
