"""Ask granite-3.3-2b the demo's questions, one part at a time. It goes on where it stopped.

python demo/record.py [--parts N] [--to FOLDER] [OVERRIDE ...]
"""

import argparse
import logging
import shutil
from pathlib import Path

import pandas as pd

from polyroute import Project
from polyroute.datasets.local import Demo

RECORDINGS = Path(__file__).with_name("recordings")
# Short replies, for a CPU's sake. They also replace granite's own system prompt, which holds the date.
REASON_BRIEFLY = "Keep your reasoning to one or two short sentences, and show any calculation."
SYSTEM_PROMPTS = {"direct": "Be brief.", "native": REASON_BRIEFLY, "translate": REASON_BRIEFLY}


def record(questions: pd.DataFrame, project: Project, path: Path, overrides: list[str]) -> None:
    """The file appears only when every strategy has answered every question."""
    for name, system in SYSTEM_PROMPTS.items():
        asking = f"strategy={name}", f"strategy.system='{system}'"
        model = "model=granite", "model.max_tokens=256"
        print(project.generate(*model, *asking, *overrides, questions=questions, dataset="demo"), flush=True)
    unfinished = project.folder / path.name
    project.export(path=unfinished)
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(unfinished, path)
    print(f"Wrote {path}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--parts", type=int, default=10, help="how many to have, of 60 questions each")
    parser.add_argument("--to", type=Path, default=RECORDINGS, help="the folder of the finished parts")
    parser.add_argument(
        "--work", type=Path, default=Path("outputs/demo-recording"), help="for unfinished ones"
    )
    parser.add_argument("overrides", nargs="*", help="for generate, such as model.precision=auto")
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    everything = pd.read_csv(Demo(name="demo").path, dtype=str)
    for part, questions in everything.groupby(everything["part"].astype(int)):
        name = f"part-{part:02}"
        path = arguments.to / f"{name}.jsonl.gz"
        if part <= arguments.parts and not path.exists():
            asked = questions.drop(columns=["part", "formula"])
            record(asked, Project(arguments.work / name), path, arguments.overrides)


if __name__ == "__main__":
    main()
