"""Table 7, LaBSE similarities. Vectors are cached per text, so a question is embedded once for all routes."""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import NonNegativeInt

from polyroute.base.errors import UserError
from polyroute.features.base import FeatureGroup, Matrix
from polyroute.features.cache import Cache
from polyroute.features.grams import whole_text
from polyroute.features.overlap import PAIRS, texts_of
from polyroute.reading.measures import MISSING
from polyroute.tasks import ParsedResponse

# How the names of the columns start that hold a question's vector.
QUESTION_VECTOR = "question_vector_"
# The encoders whose layers can be swapped for 8-bit ones.
_INT8_TYPES = {"bert", "roberta", "xlm-roberta"}
# On a CPU, a small batch stays in the processor's cache.
_CPU_BATCH_TOKENS, _GPU_BATCH_TOKENS = 384, 32_768


def has_native_bfloat16() -> bool:
    import torch

    if torch.cuda.is_available():
        return torch.cuda.is_bf16_supported(including_emulation=False)
    # An older torch has no public way to ask, and runs in float32.
    capabilities: Any = getattr(torch.cpu, "get_capabilities", dict)()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def _can_be_int8(encoder: Any) -> bool:
    from polyroute.backends import int8

    config = getattr(encoder.transformers_model, "config", None)
    is_known = getattr(config, "model_type", None) in _INT8_TYPES
    return is_known and encoder.device.type == "cpu" and int8.is_supported()


def _fastest_precision(encoder: Any) -> str:
    from polyroute.backends import int8

    if has_native_bfloat16():
        return "bfloat16"
    return "int8" if _can_be_int8(encoder) and int8.has_vnni() else "float32"


def _quantise(encoder: Any) -> None:
    from polyroute.backends import int8

    if not _can_be_int8(encoder):
        raise UserError(
            "features.precision=int8 runs BERT and RoBERTa encoders on an x86 processor. Leave it out."
        )
    sample = int8.sample_text()
    int8.quantise(encoder.transformers_model.encoder, lambda: encoder.encode(sample, show_progress_bar=False))


@cache
def _encoder(model: str, folder: Path | None, download: bool, device: str | None, precision: str) -> Any:
    import torch
    from sentence_transformers import SentenceTransformer

    saved = folder / Path(model).name if folder else None
    source = str(saved) if saved and saved.exists() else model
    try:
        encoder = SentenceTransformer(source, device=device, local_files_only=not download)
    except (OSError, ValueError) as error:
        raise UserError(
            f"Could not load the encoder {model}: {' '.join(str(error).split())[:200]}\n"
            f"Get it with `hf download {model} --local-dir FOLDER/{Path(model).name}` and set "
            "features.models_dir=FOLDER, or go without it: features=fast."
        ) from None
    precision = _fastest_precision(encoder) if precision == "auto" else precision
    if precision == "int8":
        _quantise(encoder)
    return encoder.to(torch.bfloat16) if precision == "bfloat16" else encoder


def _batches(texts: list[str], encoder: Any) -> Iterator[list[str]]:
    """Texts of like length in tokens, so that little is padding. Characters mislead across scripts."""
    room = _CPU_BATCH_TOKENS if encoder.device.type == "cpu" else _GPU_BATCH_TOKENS
    tokens = encoder.tokenizer(texts, truncation=True, max_length=encoder.max_seq_length).input_ids
    batch: list[str] = []
    for length, text in sorted(zip(map(len, tokens), texts, strict=True)):
        if batch and (len(batch) + 1) * length > room:
            yield batch
            batch = []
        batch.append(text)
    yield batch


class Embedding(FeatureGroup):
    """Similarities between the vectors of the question, the answer and the response.

    The encoder reads only so many tokens: a text's `start`, or its two `ends`, to see the conclusion.

    `vectors` adds that many leading dimensions of each response's vector, for `classifier=neural`.
    """

    model: str = "sentence-transformers/LaBSE"
    window: Literal["start", "ends"] = "start"
    precision: Literal["auto", "float32", "bfloat16", "int8"] = "auto"
    vectors: NonNegativeInt = 0
    device: str | None = None
    models_dir: Path | None = None
    download: bool = True

    title = "Embedding Similarity"
    probe: ClassVar[str | None] = "labse_question_response_similarity"
    extra = "encoder"
    heavy = True
    runtime_fields = frozenset({"vectors", "device", "models_dir", "download"})
    batch = 512

    @property
    def columns(self) -> tuple[str, ...]:
        return *(f"labse_{a}_{b}_similarity" for a, b in PAIRS), *(
            f"labse_vector_{i}" for i in range(self.vectors)
        )

    def load_models(self, language: str) -> None:
        if language == "en":  # One encoder serves every language, and English is always checked.
            _encoder(self.model, self.models_dir, self.download, self.device, self.precision)

    def extract(self, replies: Sequence[ParsedResponse], cache: Cache) -> Matrix:
        texts = [texts_of(reply) for reply in replies]
        # Sorted by length, so that a batch holds little padding.
        distinct = sorted({text for row in texts for text in row.values() if text}, key=lambda t: (len(t), t))
        result = np.full((len(replies), len(self.columns)), MISSING, np.float32)
        vectors = dict(zip(distinct, self.cached_rows(distinct, cache), strict=True))
        for out, row in zip(result, texts, strict=True):
            for index, (a, b) in enumerate(PAIRS):
                if row[a] and row[b]:
                    out[index] = vectors[row[a]] @ vectors[row[b]]
            if row["response"]:
                leading = vectors[row["response"]][: self.vectors]
                out[len(PAIRS) : len(PAIRS) + len(leading)] = leading
        return result

    def rows(self, sources: list[str]) -> Matrix:
        encoder = _encoder(self.model, self.models_dir, self.download, self.device, self.precision)
        texts = [self._ends(text, encoder) for text in sources] if self.window == "ends" else sources
        by_text: dict[str, np.ndarray] = {}
        for batch in _batches(texts, encoder):
            encoded = encoder.encode(
                batch, batch_size=len(batch), convert_to_tensor=True, show_progress_bar=False
            )
            by_text.update(zip(batch, encoded.float().cpu().numpy(), strict=True))
        vectors = np.array([by_text[text] for text in texts])
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    @staticmethod
    def _ends(text: str, encoder: Any) -> str:
        offsets = encoder.tokenizer(
            text, add_special_tokens=False, return_offsets_mapping=True, verbose=False
        )
        spans, half = offsets["offset_mapping"], encoder.max_seq_length // 2 - 4
        return text if len(spans) <= 2 * half else f"{text[: spans[half - 1][1]]} {text[spans[-half][0] :]}"


class QuestionVector(Embedding):
    """The leading `vectors` dimensions of the question's own vector. Any that the encoder lacks are zero."""

    title = "Question Vector"
    probe = None

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(f"{QUESTION_VECTOR}{index}" for index in range(self.vectors))

    @property
    def question_columns(self) -> tuple[str, ...]:
        return self.columns

    def extract(self, replies: Sequence[ParsedResponse], cache: Cache) -> Matrix:
        leading = self.cached_rows([whole_text(reply.question) for reply in replies], cache)[
            :, : self.vectors
        ]
        return np.pad(leading, ((0, 0), (0, self.vectors - leading.shape[1])))
