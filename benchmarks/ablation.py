"""One multirun that drops each feature group in turn."""

import subprocess
from collections import defaultdict
from pathlib import Path
from tempfile import mkdtemp

from benchmarks.common import POLYROUTE, config, imported, parser, print_table
from polyroute.results.frame import Results, compare
from polyroute.results.run import Run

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
        run = Run.read(file.parent)
        seeds[",".join(run.dropped), run.model].append(run.results().where(method="router"))
    rows = defaultdict(dict)
    for (drop, model), parts in seeds.items():
        without = Results.join(parts).renamed({"router": "without"})
        added = compare(Results.join([*seeds["", model], without]), "router", "without")
        gain = added.gain
        rows[drop][model] = (
            f"{100 * gain.mean:+.2f} ({100 * gain.low:+.1f}, {100 * gain.high:+.1f})"
            if drop
            else f"{100 * added.own.score:.1f}%"
        )
    print_table(
        "Points that each group adds (95% interval)",
        [{"group": d or "all groups", **c} for d, c in rows.items()],
    )


if __name__ == "__main__":
    main()
