"""The CPU time and peak memory of whole commands, on responses made by varying recorded ones."""

import gzip
import resource
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import orjson
import pandas as pd

from benchmarks.common import POLYROUTE, TWO_ROUTES, loader, parser, print_table, timed

DATA = ["model=made", "dataset=made"]
PAIR = ["train", *DATA, "split=paper", "policy=pair", "classifier=xgb"]
ECONOMY = ["train", "dataset=many", "routes=all", "policy=economy"]
YARDSTICK = "pandas and XGBoost"
# In this order, each step finds what the earlier ones left. The first also sets up MLflow's database.
STEPS = {
    "import": ["import", "path={root}/made.jsonl"],
    "status, cold": ["status"],
    "status, cached": ["status"],
    "pair, cold": [*PAIR, "hydra.run.dir={root}/outputs/train/first"],
    "pair, cached": PAIR,
    YARDSTICK: [],
    "analyze, cold": ["analyze"],
    "analyze, cached": ["analyze"],
    "evaluate": ["evaluate", *DATA, "router={root}/outputs/train/first/router"],
    "export": ["export", *DATA, "path={root}/exported.parquet"],
    "default train, cached": ["train", *DATA],
    "multirun, cached": ["train", "-m", *DATA, "classifier=xgb,mlp", "seed=0,1"],
    "many, import": ["import", "path={root}/many.jsonl"],
    "many, economy, cold": ECONOMY,
    "many, economy, cached": ECONOMY,
}
THROUGH_PROJECT = """
import sys
from polyroute import Project
root, command, *overrides = sys.argv[1:]
getattr(Project(root), "import_responses" if command == "import" else command)(*overrides)
"""


def recorded(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
        return [orjson.loads(line) for line in file]


def write_rows(path, rows):
    with path.open("wb") as file:
        file.writelines(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE) for row in rows)


def varied(rows, count):
    """Every question and response gets its copy's name as a first word, so that no two texts are equal."""
    rows = [row for row in rows if row["strategy"] in TWO_ROUTES]
    rows.sort(key=lambda row: (str(row["id"]), row["language"]))
    for index in range(count):
        row = rows[index % len(rows)]
        copy = "".join(chr(ord("a") + int(digit)) for digit in str(index // len(rows)))
        texts = {
            key: f"x{copy} {row[key]}" for key in ("question", "question_en", "response") if row.get(key)
        }
        yield {**row, **texts, "model": "made", "dataset": "made", "id": f"{row['id']}{copy}"}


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


def command_line(step, program, root, options):
    """The process that does a step, or None where this install or interface has no such step."""
    if step == YARDSTICK:
        script = Path(__file__).with_name("yardstick.py")
        return [sys.executable, script, write_features(root)] if program == POLYROUTE else None
    command, *overrides = (each.format(root=root) for each in STEPS[step])
    if command in ("train", "evaluate", "analyze"):
        overrides.append(f"jobs={options.jobs}")
    if not options.project:
        return [program, command, *overrides, f"paths.root={root}"]
    python = Path(program).with_name("python")
    return None if "-m" in overrides else [python, "-c", THROUGH_PROJECT, root, command, *overrides]


def cpu_seconds():
    """The user and system time of the child processes that have ended."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(program, responses, options):
    """Each step's CPU time and peak memory, in a new project."""
    steps = [step for step in STEPS if step == "import" or step.startswith(tuple(options.steps))]
    steps = [step for step in steps if options.many or not step.startswith("many")]
    cells = {}
    with TemporaryDirectory(dir=options.root) as folder:
        root = Path(folder).resolve()
        write_rows(root / "made.jsonl", varied(recorded(options.recordings), responses))
        if options.many:
            write_rows(root / "many.jsonl", ({**row, "dataset": "many"} for row in recorded(options.many)))
        for step in steps:
            if command := command_line(step, program, root, options):
                before = cpu_seconds()
                megabytes = timed(command, cwd=root).megabytes
                cells[step] = f"{cpu_seconds() - before:.1f} s, {megabytes:.0f} MB"
                print(f"{step}: {cells[step]}", file=sys.stderr)
    return cells


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--responses", type=int, nargs="+", default=[28_000, 280_000])
    arguments.add_argument("--many", type=Path, help="JSON lines with many models' priced responses")
    arguments.add_argument("--steps", nargs="+", default=[""], help="only those whose name starts so")
    arguments.add_argument("--project", action="store_true", help="call Project, not the command line")
    arguments.add_argument("--jobs", type=int, default=1)
    arguments.add_argument("--baseline", metavar="PROGRAM", help="another install's polyroute, to compare")
    options = arguments.parse_args()
    options.root.mkdir(parents=True, exist_ok=True)
    programs = {"polyroute": POLYROUTE} | ({"baseline": options.baseline} if options.baseline else {})
    columns = {
        f"{name}, {responses:,} responses": measure(program, responses, options)
        for responses in options.responses
        for name, program in programs.items()
    }
    print_table("CPU time and peak memory", pd.DataFrame(columns).reset_index(names="Step"))


if __name__ == "__main__":
    main()
