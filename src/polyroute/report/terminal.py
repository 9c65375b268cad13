"""What `analyze` prints: a screenful on the leading verdict, or with `verbose`, every verdict in full."""

from collections.abc import Iterable, Iterator, Sequence

from polyroute.report.content import Note, Section, Verdict
from polyroute.report.grids import grids
from polyroute.results.wording import aligned, brief, counted

# The terminal shows the first of these that the report has.
_MAIN_TABLES = ("table2_routers", "disagreement", "table1_strategies", "agreement", "length_and_cost")
_MOST_OTHER_VERDICTS = 3


def _headline(verdict: Verdict) -> str:
    languages = f", in {verdict.languages} only" if verdict.languages else ""
    return f"{brief(verdict.model)} on {verdict.dataset}{languages}: {verdict.advice}"


def _note_lines(notes: Iterable[Note]) -> Iterator[str]:
    for note in notes:
        yield note.text
        if note.command:
            yield f"  {note.command}"


def _leading_lines(verdict: Verdict) -> Iterator[str]:
    """What to use, one small table, who loses, and the command that serves it."""
    yield _headline(verdict)
    yield from verdict.findings
    if verdict.table:
        yield from ("", *aligned(verdict.table), "")
    if not verdict.choices:
        yield from verdict.reasons
    for choice in verdict.choices[:1]:
        if not verdict.table:
            yield choice.result
        yield from filter(None, [choice.worst])
        yield from _note_lines([choice.serving])
    yield from (f"Choice 2: {second.does}" for second in verdict.choices[1:])
    yield from _note_lines([*verdict.notes, *verdict.warnings])


def brief_lines(verdicts: Sequence[Verdict]) -> Iterator[str]:
    """The first verdict, and the next few in brief. The first that says where translating helps does so."""
    if not verdicts:
        return
    first, *others = verdicts
    yield from _leading_lines(first)
    has_findings = bool(first.findings)
    others = [verdict for verdict in others if not verdict.is_minor]
    for verdict in others[:_MOST_OTHER_VERDICTS]:
        yield f"\n{_headline(verdict)}"
        if not has_findings:
            yield from verdict.findings
            has_findings = bool(verdict.findings)
        yield from _note_lines(verdict.warnings)
    if more := len(others[_MOST_OTHER_VERDICTS:]):
        yield f"\nThe report has {counted(more, 'more verdict')}. Pick one with model=NAME and dataset=NAME."


def full_lines(verdicts: Sequence[Verdict], sections: Sequence[Section]) -> Iterator[str]:
    """The main table, and every verdict with its choices and reasons."""
    tables = {table.name: table for section in sections for table in section.tables}
    if table := next((tables[name] for name in _MAIN_TABLES if name in tables), None):
        yield table.caption
        yield from (f"\n{grid.title}\n{grid.as_text()}" for grid in grids(table))
    for verdict in verdicts:
        if verdict.choices or not verdict.is_minor:
            yield f"\n{_headline(verdict)}"
        if verdict.is_minor:
            continue
        notes = list(map(Note, verdict.findings))
        for choice in verdict.choices:
            sentences = f"{choice.role}: {choice.name}.", choice.does, choice.result, choice.worst
            notes += [Note(" ".join(filter(None, sentences))), choice.serving]
        notes += [*verdict.notes, *map(Note, verdict.reasons), *verdict.warnings]
        yield from (f"  {line}" for line in _note_lines(notes))
