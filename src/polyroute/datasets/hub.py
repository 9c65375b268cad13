"""Loading a benchmark with `datasets`, from the hub or from a folder, and joining its English reference."""

import logging
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from polyroute.base.components import digest
from polyroute.base.errors import UserError
from polyroute.datasets.alignment import doubtful_ids, has_positions_as_ids, in_english_order
from polyroute.datasets.base import Dataset, with_english
from polyroute.languages import language_code, selects
from polyroute.records import Example
from polyroute.rows.tables import RECORD_SUFFIXES, read_records
from polyroute.tasks import get_task

log = logging.getLogger(__name__)
HubRow = dict[str, Any]


class HubDataset(Dataset):
    """`source` is a hub id. `path` is a copy of that repository, or a folder with a file per language.

    `available` lists its languages as its configs spell them. Any other is skipped with a note, so that one
    sweep can cover every benchmark.
    """

    source: str
    revision: str | None = None
    path: Path | None = None
    available: tuple[str, ...]
    default_languages: tuple[str, ...]
    # Columns that only this benchmark has, by which a file or a log of its rows is known.
    known_by: tuple[str, ...] = ()

    splits: ClassVar[tuple[str, ...]] = ("test",)
    config_prefix: ClassVar[str] = ""
    parallel_to_english: ClassVar[bool] = True

    @abstractmethod
    def examples(self, rows: list[HubRow], language: str) -> Iterator[Example]:
        """The examples of one language, without their English reference."""

    def is_translation(self, example: Example, english: Example) -> bool:
        """Whether two rows that share an id are one question."""
        same_gold = example.reference.answer == english.reference.answer
        return same_gold or not get_task(example.question.task).shares_gold

    @cached_property
    def configs(self) -> dict[str, str]:
        """The dataset's own name for each language, by its code."""
        return {language_code(name): name for name in self.available}

    @cached_property
    def commit(self) -> str | None:
        """The hub's commit that `revision` names now. None for a local copy, or without an answer."""
        if self.path or Path(self.source).is_dir():
            return None
        from huggingface_hub import HfApi

        try:
            return HfApi().dataset_info(self.source, revision=self.revision, timeout=10).sha
        except Exception:  # Loading then falls back on the cache, or reports the cause.
            return None

    def origin(self) -> dict[str, str | None]:
        if self.path:
            return {"source": str(self.path), "revision": None}
        return {"source": self.source, "revision": self.commit or self.revision}

    def is_parallel(self) -> bool:
        """Whether English rows with the same ids are the questions' originals."""
        return self.parallel_to_english

    def offered(self) -> list[str]:
        """The codes of the languages that can be asked for."""
        return list(self.configs)

    def _selected(self, selector: str) -> list[str]:
        """The language with this very code, or else its varieties: `hi` does not buy `hi-latn` as well."""
        offered = self.offered()
        found = [selector] if selector in offered else [code for code in offered if selects(selector, code)]
        if not found:
            log.warning("%s lacks %s: skipped. It has %s.", self.name, selector, " ".join(offered))
        return found

    def _languages(self) -> list[str]:
        if self.languages:
            return list(dict.fromkeys(code for each in self.languages for code in self._selected(each)))
        offered = self.offered()
        present = [code for code in offered if self.has(code)]
        defaults = [code for code in map(language_code, self.default_languages) if code in present]
        if not present:
            example = f", such as {offered[0]}.jsonl" if offered else ""
            raise UserError(f"{self.path or self.source} holds no language of {self.name}{example}.")
        is_one_file = self.path is not None and self.path.expanduser().is_file()
        return defaults if defaults and not is_one_file else present

    def load(self) -> dict[str, list[Example]]:
        languages, english = self._languages(), {}
        if languages and self.is_parallel():
            if self.has("en"):
                english = {example.id: example for example in self._read("en")}
            elif self.path:
                log.warning("%s has no English rows, so translations cannot be scored.", self.path)
        examples = {code: self._sample(self._joined(self._read(code), english)) for code in languages}
        if languages and self.commit and self.commit != self.revision:
            log.info("Loaded %s. To keep to this version, set dataset.revision=%s", self.source, self.commit)
        return examples

    def has(self, language: str) -> bool:
        return self.path is None or bool(self._local_files(language))

    def rows(self, language: str) -> list[HubRow]:
        if self.path is None:
            return self._download(self.config_prefix + self.configs.get(language, language))
        if not (files := self._local_files(language)):
            raise UserError(
                f"{self.path} has no file for '{language}', such as {language}.jsonl or {language}.parquet."
            )
        return [cells for file in files for _, cells in read_records(file)]

    def example(self, row: HubRow, language: str, position: int) -> Example:
        """The example of one row that was found elsewhere, such as in a log. `position` is in its split."""
        return next(self.examples([row], language))

    def split_names(self) -> tuple[str, ...]:
        return self.splits

    @contextmanager
    def _from_hub(self, config: str | None) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # `datasets` has no common base for its network, format and script errors.
            raise UserError(
                f"Could not load {self.source}{f' ({config})' if config else ''}: {error}\n"
                "Without access to the hub, download the dataset elsewhere and pass dataset.path=FOLDER."
            ) from None

    def _download(self, config: str | None, **options: Any) -> list[HubRow]:
        import datasets

        split, revision = "+".join(self.split_names()), self.commit or self.revision
        with self._from_hub(config):
            loaded = datasets.load_dataset(self.source, config, split=split, revision=revision, **options)
            return loaded.to_list()

    def _local_files(self, language: str) -> list[Path]:
        assert self.path is not None
        folder, config = self.path.expanduser(), self.configs.get(language, language)
        if not folder.exists():
            raise UserError(f"{self.path} does not exist. Check dataset.path.")
        patterns = [f"{config}.*", *(f"{self.config_prefix}{config}/{split}*" for split in self.splits)]
        files = (file for pattern in patterns for file in sorted(folder.glob(pattern)))
        return [file for file in files if file.name.endswith(RECORD_SUFFIXES)]

    def _read(self, language: str) -> list[Example]:
        rows = self.rows(language)
        try:
            return list(self.examples(rows, language))
        except KeyError as error:
            raise UserError(
                f"{self.path or self.source} ({language}) lacks {self.name}'s column {error}."
            ) from None

    def _sample(self, examples: list[Example]) -> list[Example]:
        """Benchmarks are sorted by subject, so a limit samples by id. A larger one keeps those ids."""
        if self.limit is None:
            return examples
        return sorted(examples, key=lambda example: digest(example.id))[: self.limit]

    def _joined(self, examples: list[Example], english: dict[str, Example]) -> list[Example]:
        """One language's examples, each with its English version where that is sure to be its original."""
        doubtful: set[str] = set()
        if english and examples and has_positions_as_ids(examples):
            examples = in_english_order(examples, english)
            doubtful = doubtful_ids(examples, english)
        if doubtful:
            log.warning(
                "%s (%s): %d of %d rows do not line up with the English rows at their positions, so they get "
                "no English version.",
                self.name, examples[0].question.language, len(doubtful), len(examples),
            )  # fmt: skip
        return [
            with_english(each, english[each.id])
            if each.id in english and each.id not in doubtful and self.is_translation(each, english[each.id])
            else each
            for each in examples
        ]
