"""A local model's settings, and its session: calls wait together, and a decoder works on them in a thread."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, Literal

from pydantic import PositiveInt

from polyroute.backends.backend import Backend, FunctionSession, RequestFailed, Session
from polyroute.backends.local.chat import ChatFormat
from polyroute.backends.local.drafts import Decoder, Draft
from polyroute.base.extras import require
from polyroute.chat.calls import Call, Reply

_CPU_BATCH, _GPU_BATCH = 64, 128
# Seconds for which an idle model waits, so that the calls that start together are batched together.
_GATHERING = 0.02


class _Batcher:
    """Collects the calls that are waiting, and has the decoder advance them together."""

    def __init__(
        self, backend: "LocalModel", chat: ChatFormat, decoder: Decoder, context_tokens: int | None
    ) -> None:
        self._backend, self._chat, self._decoder = backend, chat, decoder
        self._context_tokens = context_tokens
        self._unfinished: dict[Draft, asyncio.Future[None]] = {}
        self._worker: asyncio.Task[None] | None = None

    async def reply_to(self, call: Call) -> Reply:
        draft, started = self._draft(call), time.monotonic()
        self._unfinished[draft] = finished = asyncio.get_running_loop().create_future()
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        try:
            await finished
        finally:
            self._unfinished.pop(draft, None)
        cost = self._backend.price(len(draft.prompt), len(draft.tokens))
        return Reply(draft.completion(self._chat), None, round(time.monotonic() - started, 4), cost)

    def _draft(self, call: Call) -> Draft:
        backend, prompt = self._backend, self._chat.encode(list(call.messages))
        limit = backend.max_tokens
        if call.max_tokens and not (backend.thinking or self._chat.opens_thinking):  # Thinking counts too.
            limit = min(limit, call.max_tokens)
        if self._context_tokens:
            limit = min(limit, self._context_tokens - len(prompt))
            if limit < 1:
                raise RequestFailed(f"the prompt is longer than the model's {self._context_tokens:,} tokens")
        return Draft(prompt, limit, call.top_logprobs if call.top_logprobs or backend.logprobs else None)

    async def _work(self) -> None:
        await asyncio.sleep(_GATHERING)
        while self._unfinished:
            batch, failure = self._decoder.pick(list(self._unfinished)), None
            try:
                await asyncio.to_thread(self._decoder.advance, batch)
            except Exception as error:
                failure = RequestFailed(str(error)) if isinstance(error, RuntimeError | IndexError) else error
            for draft in (draft for draft in batch if failure or draft.finish_reason):
                finished = self._unfinished.pop(draft, None)
                if finished and not finished.done():
                    finished.set_exception(failure) if failure else finished.set_result(None)


class LocalModel(Backend):
    """An encoder-decoder or a chat model. Without a `batch_size`, it takes one that suits the device."""

    batch_size: PositiveInt | None = None
    device: str | None = None
    precision: Literal["auto", "float32", "bfloat16", "int8"] = "auto"
    thinking: bool | None = None

    @property
    def capacity(self) -> int:
        """Several batches, so that prompts of like length can be put together."""
        return 3 * self._batch_size()

    def settings(self) -> dict[str, Any]:
        chosen = self.model_dump(include={"precision", "thinking"}, exclude_defaults=True)
        return {**super().settings(), **chosen}

    @asynccontextmanager
    async def session(self) -> AsyncIterator[Session]:
        device = self._device()
        from polyroute.backends.local.loading import decoder_for, load

        tokenizer, model = load(self.id, device, self.precision)
        decoder = decoder_for(tokenizer, model, self._batch_size(), self.temperature)
        context_tokens = getattr(model.config, "max_position_embeddings", None)
        batcher = _Batcher(self, ChatFormat(tokenizer, self.thinking), decoder, context_tokens)
        yield FunctionSession(batcher.reply_to, self)

    def _device(self) -> str:
        require("local", f"Running {self.id} in this process")
        from polyroute.backends.local.loading import default_device

        return self.device or ("cpu" if self.precision == "int8" else default_device())

    def _batch_size(self) -> int:
        return self.batch_size or (_CPU_BATCH if self._device() == "cpu" else _GPU_BATCH)
