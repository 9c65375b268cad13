"""One multirun that drops each feature group in turn."""

import subprocess
from collections import defaultdict
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import pandas as pd

from benchmarks.common import POLYROUTE, config, imported, parser, print_table
from polyroute.report.study import TrainedRun
from polyroute.training.metrics import paired_bootstrap

SLOW = ("entities", "pos", "syntax", "embedding")


def main():
    arguments = parser(__doc__)
    arguments.add_argument("overrides", nargs="*", help="such as features.parser=spacy")
    arguments.add_argument("--models", default="gpt35,llama2_7b")
    arguments.add_argument("--dataset", default="mgsm")
    arguments.add_argument("--seeds", default="0,1")
    options = arguments.parse_intermixed_args()
    imported(options.recordings, options.root)
    drops = ["", *config("features=all").features.groups, ",".join(SLOW)]
    sweep = mkdtemp(prefix="ablation-", dir=options.root)
    data = [
        "model=recorded",
        f"model.name={options.models}",
        "dataset=recorded",
        f"dataset.name={options.dataset}",
    ]
    varied = [f"features.drop={','.join(f'[{drop}]' for drop in drops)}", f"seed={options.seeds}"]
    places = [f"paths.root={options.root}", f"hydra.sweep.dir={sweep}"]
    command = [
        POLYROUTE,
        "train",
        "-m",
        "features=all",
        "split=kfold",
        *data,
        *varied,
        *places,
        *options.overrides,
    ]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)

    seeds = defaultdict(list)
    for file in sorted(Path(sweep).glob("*/run.json"), key=lambda file: int(file.parent.name)):
        run = TrainedRun.read("", file.parent)
        seeds[",".join(run.about["dropped"]), run.model].append(run.predictions)
    rows = defaultdict(dict)
    for (drop, model), frames in seeds.items():
        without, full = (pd.concat(parts, ignore_index=True) for parts in (frames, seeds["", model]))
        added = 100 * np.array(paired_bootstrap(full, full["correct"].astype(float) - without["correct"]))
        rows[drop][model] = (
            "{:+.2f} ({:+.1f}, {:+.1f})".format(*added) if drop else f"{100 * full['correct'].mean():.1f}%"
        )
    print_table(
        "Points that each group adds (95% interval)",
        [{"group": d or "all groups", **c} for d, c in rows.items()],
    )


if __name__ == "__main__":
    main()
