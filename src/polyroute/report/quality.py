"""Scores of a translation against its English reference."""

import io
import warnings
from abc import abstractmethod
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from polyroute.base.components import Component, digest
from polyroute.base.extras import require
from polyroute.features import Cache

Pair = tuple[str, str]  # (translation, reference)
_SYSTEM_WORDNET = Path("/usr/share/wordnet")


class Unavailable(Exception):
    """A metric lacks its model. The message says how to supply it."""


class Metric(Component):
    title: ClassVar[str]
    batch: ClassVar[int] = 2000

    @abstractmethod
    def score(self, pairs: list[Pair]) -> Sequence[float]: ...

    def cached(self, pairs: Sequence[Pair], cache: Cache) -> np.ndarray:
        name = f"{self.title.lower()}-{digest(self.model_dump(mode='json', exclude={'device'}))}"
        values = cache.fetch(
            name, pairs, lambda part: [np.float64(v).tobytes() for v in self.score(part)], self.batch
        )
        return np.frombuffer(b"".join(values))


class Chrf(Metric):
    """sacrebleu's defaults, from 0 to 100."""

    title = "chrF"

    def score(self, pairs: list[Pair]) -> list[float]:
        from sacrebleu import CHRF

        metric = CHRF()
        return [metric.sentence_score(translation, [reference]).score for translation, reference in pairs]


@cache
def _wordnet(folder: Path | None) -> Any:
    import nltk
    from nltk.corpus.reader import WordNetCorpusReader

    class FolderReader(WordNetCorpusReader):
        """Debian's copy has no `lexnames` file and no other version to map to. METEOR needs neither."""

        def open(self, file: str) -> Any:
            lexnames = "".join(f"{index} unused{index} 0\n" for index in range(45))
            return io.StringIO(lexnames) if file == "lexnames" else super().open(file)

        def map_wn(self, version: str = "wordnet") -> None:
            return None

    if folder is None:
        try:
            nltk.corpus.wordnet.ensure_loaded()
            return nltk.corpus.wordnet
        except LookupError:
            folder = _SYSTEM_WORDNET
    if not (folder / "data.noun").exists():
        raise Unavailable(
            "METEOR needs WordNet. Run `python -m nltk.downloader wordnet` or `apt install wordnet-base`, "
            "or name a folder with quality.meteor.wordnet=FOLDER."
        )
    nltk.data.path.append(str(folder.resolve()))
    with warnings.catch_warnings(action="ignore"):
        return FolderReader(str(folder.resolve()), None)


class Meteor(Metric):
    wordnet: Path | None = None
    title = "METEOR"

    def score(self, pairs: list[Pair]) -> list[float]:
        from nltk.tokenize import wordpunct_tokenize as tokens
        from nltk.translate.meteor_score import single_meteor_score

        wordnet = _wordnet(self.wordnet)
        return [
            single_meteor_score(tokens(reference), tokens(text), wordnet=wordnet) for text, reference in pairs
        ]


@cache
def _bleurt(checkpoint: str, device: str | None) -> tuple[Any, Any]:
    import torch
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    advice = "Use one that plain transformers loads, such as quality.bleurt.checkpoint=Elron/bleurt-base-512."
    try:
        model, report = AutoModelForSequenceClassification.from_pretrained(
            checkpoint, output_loading_info=True, trust_remote_code=False
        )
        tokenizer = AutoTokenizer.from_pretrained(checkpoint, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise Unavailable(
            f"The BLEURT checkpoint {checkpoint} did not load ({' '.join(str(error).split())[:160]}). "
            f"{advice}"
        ) from None
    # transformers would fill a missing regression head with random weights.
    if report["missing_keys"] or model.config.num_labels != 1:
        raise Unavailable(
            f"{checkpoint} is not a BLEURT checkpoint: it has no trained head with one output. {advice}"
        )
    return tokenizer, model.to(device or ("cuda" if torch.cuda.is_available() else "cpu")).eval()


class Bleurt(Metric):
    checkpoint: str | None = None
    device: str | None = None
    title = "BLEURT"
    batch = 256

    def model_post_init(self, context: Any) -> None:
        if self.checkpoint is not None:
            require("local", "quality.bleurt.checkpoint")

    def score(self, pairs: list[Pair]) -> list[float]:
        if self.checkpoint is None:
            raise Unavailable(
                "BLEURT needs a checkpoint: run `polyroute analyze "
                "quality.bleurt.checkpoint=Elron/bleurt-base-512`, or name a folder."
            )
        import torch

        tokenizer, model = _bleurt(self.checkpoint, self.device)
        limit, scores = min(512, model.config.max_position_embeddings), []
        for start in range(0, len(pairs), 16):
            translations, references = map(list, zip(*pairs[start : start + 16], strict=True))
            inputs = tokenizer(
                references, translations, padding=True, truncation=True, max_length=limit, return_tensors="pt"
            )
            with torch.inference_mode():
                scores += model(**inputs.to(model.device)).logits[:, 0].tolist()
        return scores
