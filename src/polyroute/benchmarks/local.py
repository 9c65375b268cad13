"""Datasets that need no hub: a user's file, the shipped sample, and a name in the store."""

from collections import defaultdict
from pathlib import Path

from polyroute.benchmarks.base import Dataset
from polyroute.benchmarks.rows import Layout, read_rows
from polyroute.benchmarks.tables import table_files
from polyroute.errors import UserError
from polyroute.records import Example


class FileDataset(Dataset, Layout):
    """A table, or a folder of them. Rows that repeat a question, as recordings do, count once."""

    path: Path
    prefix = "dataset."

    def load(self) -> dict[str, list[Example]]:
        found: dict[str, dict[str, tuple[str, Example]]] = defaultdict(dict)
        for file in table_files(self.path.expanduser()):
            for row in read_rows(file, self):
                example = row.example(self.name)
                place, first = found[example.question.language].setdefault(example.id, (row.place, example))
                if first != example:
                    raise row.error(
                        f"it has the id and language of {place}, but other text. Give it its own id"
                    )
        if missing := [code for code in self.languages or () if code not in found]:
            raise UserError(
                f"{self.path} has no question in '{missing[0]}'. It has: {', '.join(sorted(found))}."
            )
        ids = list(dict.fromkeys(key for rows in found.values() for key in rows))
        return {
            code: [found[code][key][1] for key in ids if key in found[code]][: self.limit]
            for code in self.languages or found
        }


class Sample(FileDataset):
    """Easy four-option questions, model-written and model-translated, for trying the workflow."""

    path: Path = Path(__file__).with_name("sample.csv")


class Recorded(Dataset):
    def load(self) -> dict[str, list[Example]]:
        raise UserError(
            "dataset=recorded names stored responses, for train and analyze. To ask a model the same "
            f"questions, use dataset=file dataset.path=FILE dataset.name={self.name}."
        )
