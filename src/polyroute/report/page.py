"""One self-contained page, and its tables and figures as files."""

import base64
import json
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from itertools import accumulate, takewhile
from pathlib import Path

import jinja2
import yaml
from tqdm import tqdm

from polyroute.languages import display_order, language_name
from polyroute.report.content import ResultTable, Section, Verdict
from polyroute.report.export import write_picture, write_table
from polyroute.report.figures import shade
from polyroute.report.grids import grids
from polyroute.report.samples import Sample, sample_rows
from polyroute.report.study import Study
from polyroute.results.wording import brief, tidy

MAX_BYTES = 9_500_000
_MAX_SAMPLE_BYTES = 4_000_000
# Of the room that the page's own text leaves, embedded files may take this share.
_FILES_SHARE = 0.75
_MEDIA_TYPES = {
    ".csv": "text/csv",
    ".tex": "application/x-tex",
    ".png": "image/png",
    ".pdf": "application/pdf",
}


def glossary(study: Study) -> dict[str, dict[str, str]]:
    """Meanings by term, under headings. Of the parts that a user chooses, only those in use are listed."""
    terms = yaml.safe_load(Path(__file__).with_name("glossary.yaml").read_bytes())
    importances = [run.importance for run in study.runs if run.importance is not None]
    used = {
        "Strategies": {column.route.strategy for column in study.columns.values()},
        "Policies": {run.policy for run in study.runs},
        "Classifiers": {run.classifier for run in study.runs},
        "Feature groups": {title for shares in importances for title in shares["title"]},
    }
    for heading, names in used.items():
        terms[heading] = {name: meaning for name, meaning in terms[heading].items() if name in names}
    codes = sorted({code for column in study.columns.values() for code in column.shards}, key=display_order)
    terms["Languages"] = {code: language_name(code) for code in codes}
    return {heading: entries for heading, entries in terms.items() if entries}


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False}
    functions = {each.__name__: each for each in (brief, language_name, shade, tidy)}
    return environment.get_template("report.html", globals=functions)


def _embedded(files: Iterable[Path], room: float) -> dict[Path, str]:
    """Data URIs, for as many of the files as fit."""
    uris = {}
    for path in files:
        uri = f"data:{_MEDIA_TYPES[path.suffix]};base64,{base64.b64encode(path.read_bytes()).decode()}"
        if len(uri) <= room:
            uris[path], room = uri, room - len(uri)
    return uris


def _fitting(samples: Sequence[Sample], room: float) -> Sequence[Sample]:
    sizes = accumulate(
        len(jinja2.utils.htmlsafe_json_dumps(sample, json.dumps, ensure_ascii=False).encode()) + 2
        for sample in samples
    )
    return samples[: len(list(takewhile(lambda size: size <= room, sizes)))]


def write_report(
    verdicts: Sequence[Verdict],
    sections: Sequence[Section],
    samples: Sequence[Sample],
    folder: Path,
    glossary: Mapping[str, Mapping[str, str]] | None = None,
    totals: Sequence[Sample] = (),
) -> Path:
    """Files past their share of `MAX_BYTES` are only linked to, and samples fill the room that is left."""
    tables = [table for section in sections for table in section.tables]
    pictures = [verdict.flow for verdict in verdicts if verdict.flow]
    pictures += [picture for section in sections for picture in section.pictures]
    shown = {table.name: list(grids(table)) for table in tables}
    table_files = {table.name: write_table(table, folder / "tables", shown[table.name]) for table in tables}
    progress = tqdm(pictures, "figures", delay=2, leave=False, disable=None)
    images = [write_picture(picture, folder / "figures") for picture in progress]
    template = _template()
    content = {
        "verdicts": verdicts,
        "sections": [section for section in sections if not section.is_empty],
        "empty_sections": [section for section in sections if section.is_empty],
        "glossary": glossary or {},
        "grids": shown,
        "totals": totals,
        "table_files": table_files,
        "images": dict(zip(pictures, images, strict=True)),
        "today": date.today(),
    }

    def room(embedded: Mapping[Path, str]) -> int:
        return MAX_BYTES - len(template.render(content, embedded=embedded, samples=[]).encode())

    by_need = [
        *(path for paths in table_files.values() for path in paths),
        *images,
        *(path.with_suffix(".pdf") for path in images),
    ]
    embedded = _embedded(by_need, _FILES_SHARE * room({}))
    if kept := _fitting(samples, min(_MAX_SAMPLE_BYTES, room(embedded))):
        table = ResultTable("samples", "The questions of the sample browser.", sample_rows(kept))
        write_table(table, folder / "tables")
    (folder / "report.html").write_text(template.render(content, embedded=embedded, samples=kept), "utf-8")
    return folder / "report.html"
