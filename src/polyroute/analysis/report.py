"""One self-contained page, and its tables and figures as files."""

import base64
import json
from collections.abc import Sequence
from datetime import date
from itertools import accumulate, takewhile
from pathlib import Path

import jinja2
import pandas as pd
from tqdm import tqdm

from polyroute.analysis.content import Section, Table
from polyroute.analysis.export import grids, write_picture, write_table
from polyroute.analysis.samples import Sample
from polyroute.analysis.sections.verdicts import Verdict

MAX_BYTES = 9_500_000
_MAX_FIGURE_BYTES = 5_000_000
_MAX_SAMPLE_BYTES = 4_000_000


def _sample_table(samples: Sequence[Sample]) -> Table:
    rows = [
        {**{key: value for key, value in sample.items() if key != "responses"}, **response}
        for sample in samples
        for response in sample["responses"]
    ]
    return Table(
        "samples",
        "The questions of the sample browser.",
        pd.DataFrame(rows),
        formats={"confidence": "{:.2f}"},
    )


def write_report(
    verdicts: Sequence[Verdict], sections: Sequence[Section], samples: Sequence[Sample], folder: Path
) -> Path:
    """Figures past their share of `MAX_BYTES` are only named, and samples fill the room that is left."""
    for table in (table for section in sections for table in section.tables):
        write_table(table, folder / "tables")
    images, room = {}, _MAX_FIGURE_BYTES
    for picture in tqdm(
        [picture for section in sections for picture in section.pictures], "figures", delay=2, leave=False
    ):
        path = write_picture(picture, folder / "figures")
        encoded = base64.b64encode(path.read_bytes()).decode()
        room -= len(encoded)
        images[picture.name] = {"file": path.name, "data": encoded if room > 0 else None}

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False}
    template = environment.get_template("report.html")
    content = {
        "verdicts": verdicts,
        "sections": sections,
        "images": images,
        "grids": grids,
        "today": date.today(),
    }
    room = min(_MAX_SAMPLE_BYTES, MAX_BYTES - len(template.render(content, samples=[]).encode()))
    sizes = accumulate(
        len(jinja2.utils.htmlsafe_json_dumps(sample, json.dumps, ensure_ascii=False).encode()) + 2
        for sample in samples
    )
    kept = samples[: len(list(takewhile(lambda size: size <= room, sizes)))]
    if kept:
        write_table(_sample_table(kept), folder / "tables")
    (folder / "report.html").write_text(template.render(content, samples=kept), "utf-8")
    return folder / "report.html"
