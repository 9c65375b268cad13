"""The time and memory of every command, through the command line and `Project`, and the proxy's rate.

Each part starts from an empty project, and each of its steps finds what the earlier ones left.
"""

import sys
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from benchmarks.common import POLYROUTE, TWO_ROUTES, loader, parser, print_table
from benchmarks.generation import REPLY, questions
from benchmarks.inputs import recorded, varied, write_log, write_rows
from benchmarks.servers import only_model, upstream
from benchmarks.serving import proxy_rows
from benchmarks.sessions import CommandLine, ProjectCalls

MADE = ["model=made", "dataset=made"]
PAIR = ["train", *MADE, "split=paper", "policy=pair", "classifier=xgb"]
ECONOMY = ["train", "dataset=labels", "routes=all", "policy=economy"]
SMALL_STORE, GENERATED = 10_000, 1000
GRADER = "def by_length(question, answer, references):\n    return len(answer) % 2\n"


def write_features(root):
    """Write the yardstick's input, which holds the features that `train` has."""
    data = loader(root, "made", jobs=1).load("made").data
    batch = data.batch
    columns = {"id": data.groups, **batch.categories, **dict(zip(TWO_ROUTES, data.right.T, strict=True))}
    columns |= zip(batch.question_columns, batch.question.T, strict=True)
    for route, values in zip(TWO_ROUTES, batch.responses.swapaxes(0, 1), strict=True):
        columns |= zip((f"{route}_{name}" for name in batch.response_columns), values.T, strict=True)
    pd.DataFrame(columns).dropna(axis=1, how="all").to_parquet(root / "features.parquet")
    return root / "features.parquet"


def large_store(session, options, count):
    """The paper's router and split, and what reads the whole store."""
    write_rows(session.root / "made.jsonl", varied(recorded(options.recordings), count))
    yield "import", session.run(["import", "path=made.jsonl"])
    yield "status", session.run(["status"])
    yield "train pair, cold", session.run(PAIR)
    yield "train pair, cached", session.run(PAIR)
    if session.program == POLYROUTE:
        script = Path(__file__).with_name("yardstick.py")
        yield "yardstick", session.run_program([sys.executable, script, write_features(session.root)])
    yield "analyze, first", session.run(["analyze"])
    yield "analyze, again", session.run(["analyze"])
    yield "evaluate", session.run(["evaluate", *MADE, "router=latest", "skip_trained=true"])
    yield "export", session.run(["export", "path=exported.parquet"])


def small_store(session, options):
    """The default router with its five folds, and the commands that call a model or a grader."""
    write_rows(session.root / "made.jsonl", varied(recorded(options.recordings), SMALL_STORE))
    yield "import", session.run(["import", "path=made.jsonl"])
    yield "train, cold", session.run(["train", *MADE])
    if not isinstance(session, ProjectCalls):
        yield "sweep of four", session.run(["train", "-m", *MADE, "classifier=xgb,mlp", "seed=0,1"])
    yield "analyze", session.run(["analyze"])
    data = ["dataset=file", "dataset.name=sums", f"dataset.path={questions(session.root, GENERATED)}"]
    with upstream(0, [REPLY]) as url:
        yield "generate", session.run(["generate", *only_model(url), *data])
    (session.root / "graders.py").write_text(GRADER)
    grader = ["grader=function", "grader.function=graders.by_length"]
    yield "grade", session.run(["grade", *grader, "datasets=[sums]", "tasks=[number]"])


def labels(session, options):
    """`economy` with gold and without a student, which a baseline may lack, and then without gold."""
    rows = [{**row, "dataset": "labels"} for row in recorded(options.labels)]
    write_rows(session.root / "labels.jsonl", rows)
    yield "import", session.run(["import", "path=labels.jsonl"])
    economy = [*ECONOMY, "student=null"] if session.program == POLYROUTE else ECONOMY
    yield "train economy, cold", session.run(economy)
    dearest = max(rows, key=lambda row: row["cost"])
    reference = f"reference={dearest['model']}/{dearest['strategy']}"
    yield "train without gold", session.run([*economy, reference, "policy.max_disagreement=0.3"])
    yield "review", session.run(["review"])


def long_prompts(session, options, count):
    write_log(session.root / "log.jsonl", count)
    yield "import", session.run(["import", "path=log.jsonl"])


def parts_of(options):
    """By its name and title, each part with the interface that it goes through."""
    parts = {}
    for count in options.responses:
        parts["store", f"{count:,} responses"] = partial(large_store, count=count), CommandLine
    for kind, how in ((CommandLine, "command line"), (ProjectCalls, "Project")):
        parts["small", f"{SMALL_STORE:,} responses, {how}"] = small_store, kind
    count = min(options.responses)
    parts["project", f"{count:,} responses, Project"] = partial(large_store, count=count), ProjectCalls
    if options.labels:
        parts["labels", "Many models' labels"] = labels, CommandLine
    for count in options.log_rows:
        parts["log", f"A log of {count:,} rows"] = partial(long_prompts, count=count), CommandLine
    return parts


def measured(part, kind, program, options):
    """Each step's cost, in a new project."""
    costs = {}
    with TemporaryDirectory(dir=options.root) as folder, closing(kind(program, Path(folder))) as session:
        for step, cost in part(session, options):
            costs[step] = str(cost)
            print(f"{program} {step}: {cost}", file=sys.stderr, flush=True)
    return costs


def main():
    names = ["store", "small", "project", "labels", "log", "proxy"]
    arguments = parser(__doc__)
    arguments.add_argument("--labels", type=Path, help="JSON lines with many models' priced labels")
    arguments.add_argument("--responses", type=int, nargs="+", default=[28_000, 280_000])
    arguments.add_argument("--log-rows", type=int, nargs="+", default=[20_000, 200_000])
    arguments.add_argument("--parts", nargs="+", choices=names, default=names)
    arguments.add_argument("--baseline", metavar="PROGRAM", help="another install's polyroute, to compare")
    arguments.add_argument("--litellm", metavar="PROGRAM", help="LiteLLM's proxy, to compare")
    options = arguments.parse_args()
    options.root = options.root.resolve()
    options.root.mkdir(parents=True, exist_ok=True)
    programs = {"polyroute": POLYROUTE} | ({"baseline": options.baseline} if options.baseline else {})
    for (name, title), (part, kind) in parts_of(options).items():
        if name in options.parts:
            columns = {who: measured(part, kind, program, options) for who, program in programs.items()}
            print_table(title, pd.DataFrame(columns).reset_index(names="Step"))
    if "proxy" in options.parts:
        with TemporaryDirectory(dir=options.root) as folder:
            rows = proxy_rows(programs, Path(folder, "proxy"), options.recordings, options.litellm)
            print_table("The proxy", list(rows))


if __name__ == "__main__":
    main()
