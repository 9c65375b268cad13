"""Run the demo's commands, as a user would type them, on granite-3.3-2b's recorded responses.

python demo/run.py [--root FOLDER] [--recordings FOLDER] [--no-open]
"""

import argparse
import os
import shlex
import subprocess
import sys
from pathlib import Path

from polyroute.project.invocation import override_value

DEMO = Path(os.path.relpath(Path(__file__).parent))
GRANITE = "ibm-granite/granite-3.3-2b-instruct"
SEEDS = "0,1,2"


def say(text: str) -> None:
    print(f"\n# {text}", flush=True)


def run(root: Path, *arguments: str) -> None:
    """Show a command and run it. If it fails, the demo ends with its exit code."""
    command = ["polyroute", *arguments, f"paths.root={override_value(root)}"]
    print(f"\n$ {shlex.join(command)}", flush=True)
    if code := subprocess.call(command, executable=Path(sys.executable).with_name("polyroute")):
        sys.exit(code)


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--root", type=Path, default=Path("outputs/demo"), help="the project folder to make")
    parser.add_argument("--recordings", type=Path, default=DEMO / "recordings")
    parser.add_argument("--no-open", action="store_true", help="do not show the report in a browser")
    given = parser.parse_args(arguments)
    root = given.root

    say("1. The paper's experiment: ask in the question's language and in English, and learn which to trust.")
    run(root, "import", f"path={override_value(given.recordings)}")
    sweep = "-m", "classifier=xgb,mlp", f"seed={SEEDS}"
    run(root, "train", *sweep, "policy=pair", "model=granite", "dataset=demo", "jobs=1")

    say("2. A help desk's log, with no gold: how many calls can a local classifier save? Prices are assumed.")
    run(root, "import", f"path={override_value(DEMO / 'tickets.jsonl.gz')}")
    promise = f"reference={GRANITE}/as_is", "policy=economy", "policy.max_disagreement=0.1"
    run(root, "train", "dataset=tickets", *promise, "prices={as_is:{input:0.1,output:0.4}}", "jobs=1")

    say("3. The report on both.")
    offline = "quality.meteor=null", "quality.bleurt=null"  # These two would need downloads.
    run(root, "analyze", f"open={override_value(not given.no_open)}", *offline, "jobs=1")

    say("Open the report above in a browser. To see every run in MLflow, under `Model training`:")
    programs = Path(os.path.relpath(Path(sys.executable).parent))
    print(
        " ",
        shlex.join([str(programs / "mlflow"), "ui", "--backend-store-uri", f"sqlite:///{root}/mlflow.db"]),
    )
    say(f"To type such commands yourself, first run: source {shlex.quote(str(programs / 'activate'))}")


if __name__ == "__main__":
    main(sys.argv[1:])
