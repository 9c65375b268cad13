"""What `train` and `evaluate` print, and what they leave in details.txt."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from polyroute.base.terminal import printable
from polyroute.project.config import setting
from polyroute.project.invocation import Invocation, override_value
from polyroute.results.run import Run
from polyroute.results.scorecard import Scorecard
from polyroute.results.screen import screen_lines
from polyroute.results.summary import NOT_ACCURACY, brief_lines, summary_lines

_DETAILS = "details.txt"


def leave_details(invocation: Invocation, folder: Path, details: Sequence[str]) -> str:
    """Write the details to the folder. Returns the line that says where they are."""
    (folder / _DETAILS).write_text(printable("\n".join(details)) + "\n", encoding="utf-8")
    return f"More is in {invocation.short(folder / _DETAILS)}; verbose=true prints it."


def report_step(invocation: Invocation) -> str:
    return f"Next, see it all in the report:\n  {invocation.command_line('analyze', 'open=true')}"


def _next_step(invocation: Invocation, run: Run) -> str:
    if not run.reference:
        return report_step(invocation)
    folder = override_value(invocation.short(run.folder))
    review = invocation.command_line("review", f"run={folder}", "path=review.csv")
    return f"Next, see who is right where the router and the reference differ:\n  {review}"


def with_text(
    invocation: Invocation, run: Run, name: str, notes: Sequence[str] = (), details: Sequence[str] = ()
) -> Run:
    """The run with what its command prints: a screenful, or as a multirun's job, one line.

    `notes` follow its results on the screen. `details` follow them in the file, and with `verbose`.
    """
    in_full = [name, *summary_lines(run.metrics), *details]
    more = leave_details(invocation, run.folder, in_full)
    saved = [] if run.evaluated else [f"The router is saved in {invocation.short(run.router_path)}."]
    if setting(invocation.cfg, "verbose", bool):
        text = [*in_full, "", *saved, _next_step(invocation, run)]
    elif invocation.sweep_folder:
        text = [f"  The router has {next(brief_lines(Scorecard.of(run, run.dataset)))}."]
    else:
        caveat = [NOT_ACCURACY] if run.reference else []
        text = [*screen_lines(run), *notes, *caveat, "", *saved, more, _next_step(invocation, run)]
    return replace(run, text=text)
