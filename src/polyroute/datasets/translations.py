"""A user's own English translations of a dataset's questions."""

from collections.abc import Iterator
from pathlib import Path

from polyroute.base.errors import UserError
from polyroute.datasets.local import FileDataset
from polyroute.datasets.reader import read_rows
from polyroute.rows.layout import Layout
from polyroute.rows.row import Row
from polyroute.rows.tables import table_files

_SETTINGS = {"question": "strategy.translations.column", "options": "strategy.translations.options"}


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
