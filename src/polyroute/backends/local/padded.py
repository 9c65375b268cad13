"""Whole replies in padded batches, through `transformers`. It suits any model, and GPUs."""

from typing import Any

import torch

from polyroute.backends.local.drafts import Draft


def end_tokens(model: Any) -> set[int]:
    ends = model.generation_config.eos_token_id
    return {ends} if isinstance(ends, int) else set(ends or ())


class PaddedDecoder:
    def __init__(self, tokenizer: Any, model: Any, batch_size: int, temperature: float | None) -> None:
        self._tokenizer, self._model, self._batch_size = tokenizer, model, batch_size
        self._sampling = (
            {"do_sample": True, "temperature": temperature} if temperature else {"do_sample": False}
        )

    def pick(self, unfinished: list[Draft]) -> list[Draft]:
        """The oldest draft, and those nearest to it in length, so that little is padding."""
        oldest = unfinished[0]
        alike = [draft for draft in unfinished if draft.max_tokens == oldest.max_tokens]
        alike.sort(key=lambda draft: abs(len(draft.prompt) - len(oldest.prompt)))
        return alike[: self._batch_size]

    @torch.inference_mode()
    def advance(self, batch: list[Draft]) -> None:
        model = self._model
        prompts = {"input_ids": [draft.prompt for draft in batch]}
        inputs = self._tokenizer.pad(prompts, return_tensors="pt", verbose=False).to(model.device)
        output = model.generate(
            **inputs,
            **self._sampling,
            max_new_tokens=batch[0].max_tokens,
            pad_token_id=self._tokenizer.pad_token_id,
            return_dict_in_generate=True,
            output_logits=any(draft.alternatives is not None for draft in batch),
        )
        first_new = 1 if model.config.is_encoder_decoder else inputs["input_ids"].shape[1]
        ends = end_tokens(model)
        for row, draft in enumerate(batch):
            for position, token in enumerate(output.sequences[row, first_new:].tolist()):
                if draft.finish_reason is None:
                    draft.add(token, output.logits[position][row] if output.logits else None, ends)
            draft.finish_reason = draft.finish_reason or "length"
