"""Datasets that need no hub: a user's file with its translations, the shipped ones, and the store's."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import Field

from polyroute.base.components import digest
from polyroute.base.errors import UserError, suggest
from polyroute.datasets.base import Dataset, with_english
from polyroute.datasets.catalog import CodedBenchmark, preset_with_columns
from polyroute.datasets.checks import warn_of_unshared_ids
from polyroute.datasets.examples import read_rows, rows_of, table_lines, with_examples, with_language_of_file
from polyroute.languages import selects
from polyroute.records import Example
from polyroute.rows.layout import Layout
from polyroute.rows.row import Row
from polyroute.rows.tables import FRAME_NAME, SUFFIXES, Source, frame_lines, table_files
from polyroute.store import IMPORTED, Store
from polyroute.store.catalog import sample_ids

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)
_SETTINGS = {"question": "strategy.translations.column", "options": "strategy.translations.options"}


def _repeated(row: Row, first_place: str) -> UserError:
    if row.has_id:
        return row.error(f"it has the id and language of {first_place}, but other text. Give it its own id")
    return row.error(
        f"it asks the same question as {first_place}, but differs in its answer or another cell. Remove one "
        "of the two rows, or add a column 'id' that tells them apart"
    )


def _chosen_languages(selectors: Sequence[str] | None, found: Collection[str], where: object) -> list[str]:
    chosen = {each: [code for code in found if selects(each, code)] for each in selectors or ()}
    if missing := [selector for selector, codes in chosen.items() if not codes]:
        raise UserError(f"{where} has no question in '{missing[0]}'. It has: {', '.join(sorted(found))}.")
    return [code for codes in chosen.values() for code in codes] or list(found)


class FileDataset(Dataset, Layout):
    """A table, or a folder of them. Rows that repeat a question, as recordings do, count once."""

    path: Path
    # A DataFrame that takes the place of the file. `path` then only tells one frame from another.
    frame: Any = Field(default=None, exclude=True, repr=False)
    prefix = "dataset."

    def opened(self, store: Path, frame: "pd.DataFrame | None" = None) -> Self:
        if frame is None:
            return self
        content = digest([repr(line.cells) for line in frame_lines(frame)])
        return self.replace(frame=frame, path=Path(f"{FRAME_NAME} {content[:8]}"))

    def _read(self, file: Source) -> Iterator[tuple[Row, Example]]:
        """A file in the columns of a shipped benchmark needs no mapping."""
        first, lines = table_lines(file, self)
        preset = None if self.columns or "id" in first.cells else preset_with_columns(first.cells)
        if preset and not isinstance(preset, CodedBenchmark):
            log.info(
                "%s has the columns of %s, and is read as that.",
                file.name if isinstance(file, Path) else FRAME_NAME,
                preset.name,
            )
            return preset.adjusted(self, self.name).read_file(file, first, lines)
        return with_examples(rows_of(lines, with_language_of_file(self, file, first)), self.name)

    def rows(self) -> Iterator[tuple[Row, Example]]:
        """Every row with its example, for those who need a further column."""
        if self.frame is not None:
            return self._read(self.frame)
        if not (files := table_files(self.path.expanduser())):
            raise UserError(f"{self.path} holds no table. Accepted: {', '.join(SUFFIXES)}.")
        return (pair for file in files for pair in self._read(file))

    @cached_property
    def everything(self) -> dict[str, dict[str, Example]]:
        """Every question by language and id, whatever `languages` and `limit` are."""
        found: dict[str, dict[str, Example]] = defaultdict(dict)
        places: dict[tuple[str, str], str] = {}
        for row, example in self.rows():
            language = example.question.language
            place = places.setdefault((language, example.id), row.place)
            if found[language].setdefault(example.id, example) != example:
                raise _repeated(row, place)
        warn_of_unshared_ids(self.name, [example for rows in found.values() for example in rows.values()])
        return dict(found)

    def column(self, field: str) -> dict[tuple[str, str], str]:
        """One field's text by (language, id)."""
        return {(example.question.language, example.id): row.text(field) for row, example in self.rows()}

    def with_english_rows(self, examples: Sequence[Example]) -> list[Example]:
        """The examples, where they have no English version, with the file's English row of the same id."""
        english = self.everything.get("en", {})
        return [
            with_english(each, english[each.id])
            if each.id in english and not each.reference.question_en
            else each
            for each in examples
        ]

    def load(self) -> dict[str, list[Example]]:
        found = self.everything
        languages = _chosen_languages(self.languages, found, self.path)
        ids = list(dict.fromkeys(key for rows in found.values() for key in rows))
        return {
            code: [found[code][key] for key in ids if key in found[code]][: self.limit] for code in languages
        }


class Sample(FileDataset):
    """Easy four-option questions, model-written and model-translated, for trying the workflow."""

    path: Path = Path(__file__).with_name("sample.csv")


class Demo(FileDataset):
    """Harder questions of knowledge and arithmetic, model-written, each in one of five languages."""

    path: Path = Path(__file__).with_name("demo.csv")


class Recorded(Dataset):
    """The questions that any model has a stored response to, under the dataset's name."""

    store: Path = Path("store")

    def opened(self, store: Path, frame: "pd.DataFrame | None" = None) -> Self:
        return self.replace(store=store)

    def load(self) -> dict[str, list[Example]]:
        store, found = Store(self.store), defaultdict[str, dict[str, Example]](dict)
        # An imported question wins, since it may have been corrected after the others were asked.
        for shard in sorted(store.shards(None, self.name), key=lambda s: (s.setup == IMPORTED, s.last_used)):
            for key, (example, _) in shard.read().rows.items():
                found[shard.header.language][key] = example.with_score(None)
        if not found:
            stored = {shard.header.dataset for shard in store.shards()}
            hint = suggest(self.name, stored) if stored else "Import some, or set paths.root=FOLDER."
            raise UserError(f"{self.store} holds no responses to a dataset '{self.name}'. {hint}")
        return {
            code: [found[code][key] for key in sample_ids(found[code], self.limit)]
            for code in _chosen_languages(self.languages, found, self.name)
        }


class _TranslationLayout(Layout):
    def how_to_supply(self, field: str) -> str:
        if field in _SETTINGS:
            return f"Name the right column with {_SETTINGS[field]}=NAME."
        return "A file of translations needs the columns id and language."


def _rows(source: Path | FileDataset, layout: Layout) -> Iterator[tuple[str, str, Row]]:
    """Each row under `layout`, after its question's language and id."""
    if isinstance(source, FileDataset):
        for row, example in source.rows():
            yield example.question.language, example.id, row.under(layout)
    else:
        for file in table_files(source.expanduser()):
            yield from ((row.language(), row.name("id"), row) for row in read_rows(file, layout, ["id"]))


def read_translations(
    source: Path | FileDataset | None, column: str, options: str | list[str] | None
) -> dict[tuple[str, str], tuple[str, tuple[str, ...]]]:
    """Each question's text and options by (language, id), from the dataset's own file or from another."""
    assert source is not None
    layout = _TranslationLayout(columns={"question": column, **({"options": options} if options else {})})
    rows = {(language, key): row for language, key, row in _rows(source, layout)}
    for field, names in layout.columns.items():
        if not any(row.has(field) for row in rows.values()):
            raise UserError(f"The dataset's file has no column '{names}'. {layout.how_to_supply(field)}")
    return {place: (row.text("question"), row.texts("options")) for place, row in rows.items()}
