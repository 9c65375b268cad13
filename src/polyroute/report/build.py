"""From a study to a report: which sections it has, their order, and what the terminal shows of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from polyroute.features import Cache
from polyroute.report.content import Note, Section, Topic, Verdict
from polyroute.report.grids import grids
from polyroute.report.page import glossary, write_report
from polyroute.report.quality import Metric
from polyroute.report.samples import pick_samples, question_counts
from polyroute.report.sections import across, cost, features, promises, routers, strategies, ungraded
from polyroute.report.sections.generalisation import generalisation
from polyroute.report.sections.languages import by_language
from polyroute.report.sections.translation import translation_quality
from polyroute.report.sections.verdicts import verdicts
from polyroute.report.study import Study
from polyroute.results.wording import brief

# The terminal shows the first of these that the report has.
_PRINTED_TABLES = ("table2_routers", "disagreement", "table1_strategies", "agreement", "length_and_cost")


@dataclass(frozen=True, repr=False)
class Report:
    """The path of the page, as `report`, and what the page holds."""

    report: Path
    sections: Sequence[Section]
    verdicts: Sequence[Verdict]

    def lines(self) -> Iterator[str]:
        """The main table and the verdicts, as text."""
        tables = {table.name: table for section in self.sections for table in section.tables}
        if table := next((tables[name] for name in _PRINTED_TABLES if name in tables), None):
            yield table.caption
            yield from (f"\n{grid.title}\n{grid.as_text()}" for grid in grids(table))
        for verdict in self.verdicts:
            if verdict.choices or not verdict.is_minor:
                yield from _verdict_lines(verdict)
        yield f"\nReport: {self.report}"


def _verdict_lines(verdict: Verdict) -> Iterator[str]:
    languages = f", in {verdict.languages} only" if verdict.languages else ""
    yield f"\n{brief(verdict.model)} on {verdict.dataset}{languages}: {verdict.advice}"
    if verdict.is_minor:
        return
    choices = []
    for choice in verdict.choices:
        sentences = f"{choice.role}: {choice.name}.", choice.result, choice.worst, choice.serving.text
        choices.append(choice.serving._replace(text=" ".join(filter(None, sentences))))
    for note in (*choices, *verdict.notes, *map(Note, verdict.reasons), *verdict.warnings):
        yield f"  {note.text}"
        if note.command:
            yield f"    {note.command}"


def _sections(study: Study, metrics: Sequence[Metric], cache: Cache, jobs: int) -> list[Section]:
    """What bears on the verdict comes first. Where nothing has a score, those on accuracy are left out."""
    promised = [*promises.promises(study), *promises.live_audits(study)]
    if study.responses.empty and not (study.answered.empty or study.routers):
        return [
            *promised,
            *ungraded.without_gold(study),
            strategies.health(study),
            strategies.datasets(study),
        ]
    return [
        *promised,
        *by_language(study),
        cost.cost(study),
        strategies.fixed_strategies(study),
        *ungraded.without_gold(study),
        strategies.health(study),
        routers.routers(study),
        *generalisation(study),
        across.significance(study),
        across.selection(study),
        features.importance(study),
        features.ablations(study),
        translation_quality(study, metrics, cache, jobs),
        across.beside_the_paper(study),
        strategies.datasets(study),
    ]


def build_report(
    study: Study, folder: Path, metrics: Sequence[Metric], sample_count: int, cache: Cache, jobs: int
) -> Report:
    """Write the page, its tables and its figures into a folder. `metrics` score the translations."""
    sections, advice = _sections(study, metrics, cache, jobs), verdicts(study)
    # A topic's first verdict decides which router its samples show.
    featured = {Topic(each.model, each.dataset): each.featured for each in reversed(advice) if each.featured}
    samples = pick_samples(study, sample_count, featured)
    page = write_report(advice, sections, samples, folder, glossary(study), question_counts(study))
    return Report(page, sections, advice)
