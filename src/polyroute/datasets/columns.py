"""Any hub dataset, described by the names of its columns."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from polyroute.base.errors import UserError
from polyroute.base.groups import grouped
from polyroute.datasets.hub import HubDataset, HubRow
from polyroute.languages import language_code
from polyroute.records import Example
from polyroute.rows.examples import with_examples
from polyroute.rows.layout import Layout
from polyroute.rows.names import language_of_file, split_of, standard_split
from polyroute.rows.row import Row, rows_of, table_lines, with_language_of_file
from polyroute.rows.tables import Line, Source, table_files

log = logging.getLogger(__name__)
# More faulty rows than this point to a wrong description of the columns.
_MOST_FAULTY_SHARE = 0.01


class ColumnDataset(HubDataset, Layout):
    """A dataset with a config per language, or with the one `config` whose rows name their language.

    In a `parallel` one, rows of different languages that share an id are translations; without an id column,
    so are those at the same position. `path` may be any table or folder of tables.
    """

    available: tuple[str, ...] = ()
    default_languages: tuple[str, ...] = ()
    config: str | None = None
    split: str = "test"
    parallel: bool = True
    prefix = "dataset."

    def adjusted(self, layout: Layout, name: str) -> Self:
        """This dataset under another name, with what a user's layout sets."""
        given = {"decimal": layout.decimal, "first_option": layout.first_option}
        return self.replace(
            name=name,
            values=self.values | layout.values,
            **{setting: value for setting, value in given.items() if value is not None},
        )

    def identified(self, row: Row, example: Example, position: int) -> Example:
        """The example with an id that only its translations share."""
        if not self.parallel:
            return replace(example, id=f"{example.question.language}/{example.id}")
        return example if row.has("id") else replace(example, id=str(position))

    def read_file(self, file: Source, first: Line, lines: Iterable[Line]) -> Iterator[tuple[Row, Example]]:
        return self._with_examples(lines, with_language_of_file(self, file, first))

    def examples(self, rows: list[HubRow], language: str) -> Iterator[Example]:
        lines = self._lines(rows, self.configs.get(language, language))
        return (example for _, example in self._with_examples(lines, self._in(language)))

    def example(self, row: HubRow, language: str, position: int) -> Example:
        [pair] = with_examples(rows_of([Line.of(self.name, row)], self._in(language)), self.name)
        return self.identified(*pair, position)

    @cached_property
    def configs(self) -> dict[str, str]:
        names, codes = self.available, {}
        if not (names or self.path or self.config):
            import datasets

            with self._from_hub(None):
                names = datasets.get_dataset_config_names(self.source, self.commit or self.revision)
        for name in names:
            with suppress(UserError):  # Such as `default`.
                codes[language_code(name.rpartition(".")[2])] = name
        return codes

    def offered(self) -> list[str]:
        if self.path:
            return list(dict.fromkeys([*filter(None, self._files), *self._unsorted]))
        return list(self.configs or self._unsorted)

    def has(self, language: str) -> bool:
        return language in self.offered()

    def is_parallel(self) -> bool:
        return self.parallel and (self.has("en") or "en" in self.configs)

    def split_names(self) -> tuple[str, ...]:
        return (self.split,)

    def _in(self, language: str) -> Self:
        return self.replace(values={**self.values, "language": language})

    def _lines(self, rows: list[HubRow], config: str | None) -> Iterator[Line]:
        where = f"{self.source} ({config or self.split}), row"
        return (Line.of(f"{where} {number}", row) for number, row in enumerate(rows, start=1))

    def _with_examples(self, lines: Iterable[Line], layout: Layout) -> Iterator[tuple[Row, Example]]:
        """A user cannot mend a benchmark, so a few faulty rows are left out. They keep their positions."""
        seen: Counter[str] = Counter()
        faults: list[UserError] = []

        def leave_out(row: Row, error: UserError) -> None:
            faults.append(error)
            seen[row.language()] += 1

        for row, example in with_examples(rows_of(lines, layout), self.name, leave_out):
            language = example.question.language
            yield row, self.identified(row, example, seen[language])
            seen[language] += 1
        if len(faults) > _MOST_FAULTY_SHARE * seen.total():
            raise faults[0]
        if faults:
            log.warning("Left out %d faulty rows of %s. The first is %s", len(faults), self.name, faults[0])

    def _download(self, config: str | None, **options: Any) -> list[HubRow]:
        """`datasets` takes an option `None` in a CSV file for a blank, unless it is told otherwise."""
        with suppress(UserError):  # Its readers of other formats refuse this setting.
            return super()._download(config, keep_default_na=False)
        return super()._download(config)

    @cached_property
    def _files(self) -> dict[str | None, list[Path]]:
        """A local copy's tables of this split, by the language in their name if that is to be trusted."""
        assert self.path is not None
        path, found = self.path.expanduser(), defaultdict[str | None, list[Path]](list)
        for file in table_files(path, nested=True):
            if file == path:
                found[None].append(file)
            elif split_of(file.relative_to(path)) in (None, standard_split(self.split)):
                found[None if "language" in self.values else self._language_of(file)].append(file)
        return dict(found)

    def _language_of(self, file: Path) -> str | None:
        names = {name.lower(): code for code, name in self.configs.items()}
        own_name = file.name.partition(".")[0].lower()
        return names.get(own_name) or names.get(file.parent.name.lower()) or language_of_file(file)

    def _examples_in_files(self, language: str | None) -> list[Example]:
        examples: list[Example] = []
        for file in self._files.get(language, ()):
            first, lines = table_lines(file, self)
            dataset, code = self, language
            if not ("language" in self.values or any(key in first.cells for key in self.keys("language"))):
                if code is None and self.languages and len(self.languages) == 1:
                    code = language_of_file(file) or self.languages[0]
                dataset = self._in(code) if code else self
            examples += (example for _, example in dataset.read_file(file, first, lines))
        return examples

    @cached_property
    def _unsorted(self) -> dict[str, list[Example]]:
        """By language, the examples of the files or the one config that no language's name sets apart."""
        if self.path:
            examples = self._examples_in_files(None)
        else:
            lines = self._lines(self._download(self.config), self.config)
            examples = [example for _, example in self._with_examples(lines, self)]
        return grouped(examples, lambda example: example.question.language)

    def _read(self, language: str) -> list[Example]:
        if self.path and language in self._files:
            examples = self._examples_in_files(language)
        elif self.path or not self.configs:
            examples = self._unsorted[language]
        else:
            examples = super()._read(language)
        return self._distinct(examples, language)

    def _distinct(self, examples: list[Example], language: str) -> list[Example]:
        """The first example of each id. A user cannot mend a hub's rows, so the others only get a warning."""
        first: dict[str, Example] = {}
        if left_out := [each.id for each in examples if first.setdefault(each.id, each) != each]:
            log.warning(
                "%s (%s): left out %d rows that have the id of an earlier, different one, such as %s. "
                "If other columns tell them apart, set dataset.columns.id=[a,b].",
                self.name, language, len(left_out), left_out[0],
            )  # fmt: skip
        return list(first.values())
