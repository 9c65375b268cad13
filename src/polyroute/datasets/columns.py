"""A benchmark from the hub or from a local copy, described by the names of its columns."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Self

from polyroute.base.components import digest
from polyroute.base.containers import grouped
from polyroute.base.errors import UserError
from polyroute.datasets import hub
from polyroute.datasets.alignment import doubtful_ids, has_positions_as_ids, in_english_order
from polyroute.datasets.base import Dataset, with_english
from polyroute.datasets.examples import rows_of, table_lines, with_examples, with_language_of_file
from polyroute.datasets.hub import HubRow
from polyroute.languages import language_code, selects
from polyroute.records import Example
from polyroute.rows.layout import Layout
from polyroute.rows.names import language_of_file, split_of, standard_split
from polyroute.rows.row import Row
from polyroute.rows.tables import Line, Source, table_files
from polyroute.tasks import get_task

log = logging.getLogger(__name__)
# More faulty rows than this point to a wrong description of the columns.
_MOST_FAULTY_SHARE = 0.01


class ColumnDataset(Dataset, Layout):
    """A dataset with a config per language, or with the one `config` whose rows name their language.

    `source` is its hub id, and `path` a copy of the repository, or any table or folder of tables. `available`
    lists its languages as its configs spell them. Any other language is skipped with a warning, so that one
    sweep can cover every benchmark.

    In a `parallel` dataset, rows of different languages that share an id are translations. Without an id
    column, so are those at the same position.
    """

    source: str
    revision: str | None = None
    path: Path | None = None
    available: tuple[str, ...] = ()
    default_languages: tuple[str, ...] = ()
    config: str | None = None
    # One split, or several joined by `+`.
    split: str = "test"
    parallel: bool = True
    # Columns that only this benchmark has, by which a file or a log of its rows is recognised.
    known_by: tuple[str, ...] = ()

    prefix = "dataset."
    # What the names of its configs have before the language.
    config_prefix: ClassVar[str] = ""

    def load(self) -> dict[str, list[Example]]:
        languages = self._languages()
        english = self._english() if languages and self.parallel else {}
        examples = {code: self._sample(self._joined(self._read(code), english)) for code in languages}
        if languages and self.commit and self.commit != self.revision:
            log.info("Loaded %s. To keep to this version, set dataset.revision=%s", self.source, self.commit)
        return examples

    def origin(self) -> dict[str, str | None]:
        if self.path:
            return {"source": str(self.path), "revision": None}
        return {"source": self.source, "revision": self.commit or self.revision}

    @cached_property
    def commit(self) -> str | None:
        """The hub's commit at which every language is loaded, if that is known."""
        return None if self.path else hub.current_commit(self.source, self.revision)

    def split_names(self) -> list[str]:
        return self.split.split("+")

    def adjusted(self, layout: Layout, name: str) -> Self:
        """This dataset under another name, with what a user's layout sets."""
        given = {"decimal": layout.decimal, "first_option": layout.first_option}
        return self.replace(
            name=name,
            values=self.values | layout.values,
            **{setting: value for setting, value in given.items() if value is not None},
        )

    # Which languages are loaded

    @cached_property
    def configs(self) -> dict[str, str]:
        """The name of each language's config, by the language's code."""
        names, configs = list(self.available), {}
        if not (names or self.path or self.config):
            names = hub.config_names(self.source, self.commit or self.revision)
        for name in names:
            with suppress(UserError):  # A config such as `default` names no language.
                configs[language_code(name.rpartition(".")[2])] = self.config_prefix + name
        return configs

    def offered(self) -> list[str]:
        """The codes of the languages that can be loaded."""
        if self.path:
            return list(dict.fromkeys([*filter(None, self._files), *self._mixed]))
        return list(self.configs or self._mixed)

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
        if not (offered := self.offered()):
            example = f", such as {next(iter(self.configs))}.jsonl" if self.configs else ""
            raise UserError(f"{self.path or self.source} holds no language of {self.name}{example}.")
        defaults = [code for code in map(language_code, self.default_languages) if code in offered]
        is_one_file = self.path is not None and self.path.expanduser().is_file()
        return defaults if defaults and not is_one_file else offered

    # Where the rows come from

    def _download(self, config: str | None) -> list[HubRow]:
        return hub.download(self.source, config, self.split, self.commit or self.revision)

    def _hub_lines(self, config: str | None) -> Iterator[Line]:
        where = f"{self.source} ({config or self.split}), row"
        return (
            Line.of(f"{where} {number}", row) for number, row in enumerate(self._download(config), start=1)
        )

    @cached_property
    def _files(self) -> dict[str | None, list[Path]]:
        """A local copy's tables of these splits, by the language in their name if that is to be trusted."""
        assert self.path is not None
        path, found = self.path.expanduser(), defaultdict[str | None, list[Path]](list)
        if not path.exists():
            raise UserError(f"{self.path} does not exist. Check dataset.path.")
        if path.is_file():
            return {None: [path]}
        splits = {file: split_of(file.relative_to(path)) for file in table_files(path, nested=True)}
        order = [None, *map(standard_split, self.split_names())]
        wanted = [file for file, split in splits.items() if split in order]
        if len(order) > 2:
            wanted.sort(key=lambda file: order.index(splits[file]))
        for file in wanted:
            found[None if "language" in self.values else self._language_of(file)].append(file)
        return dict(found)

    def _config_of(self, file: Path) -> str | None:
        """The language whose config a file or its folder is named after."""
        codes = {name.lower(): code for code, name in self.configs.items()}
        own_name = self.config_prefix + file.name.partition(".")[0].lower()
        return codes.get(own_name) or codes.get(file.parent.name.lower())

    def _language_of(self, file: Path) -> str | None:
        return self._config_of(file) or language_of_file(file)

    # From rows to examples

    def _read(self, language: str) -> list[Example]:
        """One language's examples, without their English reference."""
        if self.path and language in self._files:
            examples = self._examples_in_files(language)
        elif self.path or not self.configs:
            examples = self._mixed[language]
        else:
            pairs = self._with_examples(self._hub_lines(self.configs[language]), self._in(language))
            examples = [example for _, example in pairs]
        return self._distinct(examples, language)

    @cached_property
    def _mixed(self) -> dict[str, list[Example]]:
        """By language, the examples of the files or of the one config whose name gives no language."""
        if self.path:
            examples = self._examples_in_files(None)
        else:
            examples = [example for _, example in self._with_examples(self._hub_lines(self.config), self)]
        return grouped(examples, lambda example: example.question.language)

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

    def read_file(self, file: Source, first: Line, lines: Iterable[Line]) -> Iterator[tuple[Row, Example]]:
        return self._with_examples(lines, with_language_of_file(self, file, first))

    def example(self, row: HubRow, language: str, position: int) -> Example:
        """The example of one row that was found elsewhere, such as in a log. `position` is in its split."""
        [pair] = with_examples(rows_of([Line.of(self.name, row)], self._in(language)), self.name)
        return self.identified(*pair, position)

    def _in(self, language: str) -> Self:
        return self.replace(values={**self.values, "language": language})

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

    def identified(self, row: Row, example: Example, position: int) -> Example:
        """The example with an id that only its translations share."""
        if not self.parallel:
            return replace(example, id=f"{example.question.language}/{example.id}")
        return example if row.has("id") else replace(example, id=str(position))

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

    def _sample(self, examples: list[Example]) -> list[Example]:
        """Benchmarks are sorted by subject, so a limit samples by id. A larger one keeps those ids."""
        if self.limit is None:
            return examples
        return sorted(examples, key=lambda example: digest(example.id))[: self.limit]

    # The English reference

    def _english(self) -> dict[str, Example]:
        if "en" in self.offered():
            return {example.id: example for example in self._read("en")}
        if "en" in self.configs:
            log.warning("%s has no English rows, so translations cannot be scored.", self.path)
        return {}

    def is_translation(self, example: Example, english: Example) -> bool:
        """Whether two rows that share an id are one question."""
        same_gold = example.reference.answer == english.reference.answer
        return same_gold or not get_task(example.question.task).shares_gold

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
