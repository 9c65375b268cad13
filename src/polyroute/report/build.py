"""From a study to a report: which sections it has, and their order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from polyroute.features import Cache
from polyroute.report.content import Section, Topic, Verdict
from polyroute.report.page import glossary, write_report
from polyroute.report.quality import Metric
from polyroute.report.samples import pick_samples, question_counts
from polyroute.report.sections import across, cost, features, promises, routers, strategies, ungraded
from polyroute.report.sections.generalisation import generalisation
from polyroute.report.sections.languages import by_language
from polyroute.report.sections.translation import translation_quality
from polyroute.report.sections.verdicts import verdicts
from polyroute.report.study import Study
from polyroute.report.terminal import brief_lines, full_lines


@dataclass(frozen=True, repr=False)
class Report:
    """The path of the page, as `report`, and what the page holds. If `verbose`, it prints all verdicts."""

    report: Path
    sections: Sequence[Section]
    verdicts: Sequence[Verdict]
    verbose: bool = False

    def lines(self) -> Iterator[str]:
        yield from full_lines(self.verdicts, self.sections) if self.verbose else brief_lines(self.verdicts)
        yield f"\nReport: {self.report}"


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
    topics = [Topic(each.model, each.dataset) for each in advice]
    for section in sections:  # A section opens on the figures of the leading verdict.
        section.pictures.sort(key=lambda picture: [*topics, picture.topic].index(picture.topic))
    # A topic's first verdict decides which router its samples show.
    featured = {Topic(each.model, each.dataset): each.featured for each in reversed(advice) if each.featured}
    samples = pick_samples(study, sample_count, featured)
    page = write_report(advice, sections, samples, folder, glossary(study), question_counts(study))
    return Report(page, sections, advice)
