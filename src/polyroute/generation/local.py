"""A Hugging Face model, run in this process."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from typing import Any

from pydantic import PositiveInt

from polyroute.errors import UserError
from polyroute.generation.backend import Backend, Generate, RequestFailed
from polyroute.records import Response


@cache  # A multirun asks one model under several strategies.
def _load(model_id: str, device: str | None) -> tuple[Any, Any]:
    import torch
    import transformers

    try:
        seq2seq = transformers.AutoConfig.from_pretrained(model_id).is_encoder_decoder
        kind = transformers.AutoModelForSeq2SeqLM if seq2seq else transformers.AutoModelForCausalLM
        device = device or ("cuda" if torch.cuda.is_available() else "cpu")
        model: Any = kind.from_pretrained(model_id, dtype=torch.float32 if device == "cpu" else "auto")
        tokenizer: Any = transformers.AutoTokenizer.from_pretrained(
            model_id, padding_side="right" if seq2seq else "left"
        )
        model.to(device)
    except (OSError, ValueError, RuntimeError, AssertionError) as error:
        raise UserError(
            f"Could not load the model '{model_id}': {error}\n"
            f"Check model.id and model.device. Offline, run `hf download {model_id} --local-dir FOLDER` "
            "elsewhere and set model.id=FOLDER."
        ) from None
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return tokenizer, model.eval()


class LocalModel(Backend):
    """An encoder-decoder or a chat model. Prompts that are waiting together run as one batch."""

    batch_size: PositiveInt = 16
    device: str | None = None

    @property
    def capacity(self) -> int:
        return self.batch_size

    @asynccontextmanager
    async def session(self) -> AsyncIterator[Generate]:
        _load(self.id, self.device)
        waiting: list[tuple[str, asyncio.Future[Response]]] = []
        turn = asyncio.Lock()

        async def generate(prompt: str) -> Response:
            reply: asyncio.Future[Response] = asyncio.get_running_loop().create_future()
            waiting.append((prompt, reply))
            async with turn:
                if not reply.done():
                    await asyncio.sleep(0.02)  # Let the other askers join this batch.
                    batch = waiting[: self.batch_size]
                    del waiting[: self.batch_size]
                    try:
                        responses = await asyncio.to_thread(self._complete, [text for text, _ in batch])
                        for (_, future), response in zip(batch, responses, strict=True):
                            future.set_result(response)
                    except (RuntimeError, IndexError) as error:  # Out of memory, or past the context length.
                        for _, future in batch:
                            future.set_exception(RequestFailed(str(error)))
            return await reply

        yield generate

    def _complete(self, prompts: list[str]) -> list[Response]:
        import torch

        tokenizer, model = _load(self.id, self.device)
        started = time.monotonic()
        chat = bool(tokenizer.chat_template)
        if chat:
            turns = [[{"role": "user", "content": prompt}] for prompt in prompts]
            prompts = tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True)
        inputs = tokenizer(prompts, return_tensors="pt", padding=True, add_special_tokens=not chat).to(
            model.device
        )
        sampling = (
            {"do_sample": True, "temperature": self.temperature} if self.temperature else {"do_sample": False}
        )
        with torch.inference_mode():
            output = model.generate(
                **inputs,
                **sampling,
                max_new_tokens=self.max_tokens,
                pad_token_id=tokenizer.pad_token_id,
                return_dict_in_generate=True,
                output_scores=self.logprobs,
            )
        generated = output.sequences[
            :, 1 if model.config.is_encoder_decoder else inputs.input_ids.shape[1] :
        ].tolist()
        logprobs: list[list[float]] = [[] for _ in prompts]
        if self.logprobs:
            logprobs = model.compute_transition_scores(
                output.sequences, output.scores, normalize_logits=True
            ).tolist()
        ends = set(torch.tensor(model.generation_config.eos_token_id).flatten().tolist())
        responses = []
        for tokens, mask, scores in zip(generated, inputs.attention_mask, logprobs, strict=True):
            length = next((index + 1 for index, token in enumerate(tokens) if token in ends), len(tokens))
            responses.append(
                Response(
                    text=tokenizer.decode(tokens[:length], skip_special_tokens=True),
                    finish_reason="stop" if tokens[length - 1] in ends else "length",
                    prompt_tokens=int(mask.sum()),
                    completion_tokens=length,
                    latency=round(time.monotonic() - started, 4),
                    cost=self.price(int(mask.sum()), length),
                    logprobs=tuple(round(score, 4) for score in scores[:length]),
                )
            )
        return responses
