"""Training and analysis at the paper's size, on responses made by varying recorded ones."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.common import POLYROUTE, TWO_ROUTES, imported, parser, print_table, timed
from polyroute.store import Store


def multiply(shards, target, responses):
    """Every question and response gets its copy's name as a first word, so that no two texts are equal."""
    for shard in shards:
        rows = list(shard.read().rows.values())
        with target.shard(shard.header).writer() as writer:
            for index in range(responses // len(shards)):
                example, response = rows[index % len(rows)]
                copy = "".join(chr(97 + int(digit)) for digit in str(index // len(rows)))
                question = replace(example.question, text=f"x{copy} {example.question.text}")
                example = replace(example, id=f"{example.id}{copy}", question=question)
                writer.add(example, replace(response, text=f"x{copy} {response.text}"))


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--model", default="gpt35")
    arguments.add_argument("--dataset", default="mgsm")
    arguments.add_argument("--responses", type=int, default=280_000)
    options = arguments.parse_args()
    imported(options.recordings, options.root)
    stored = Store(options.root / "store").select(options.model, options.dataset)
    shards = [shard for (route, _), shard in stored.items() if route in TWO_ROUTES]
    data = [
        "model=recorded",
        f"model.name={options.model}",
        "dataset=recorded",
        f"dataset.name={options.dataset}",
    ]
    pair = ["train", *data, "features=fast", "policy=pair", "classifier=xgb"]
    steps = {
        "pair/xgb, cold": pair,
        "pair/xgb, cached": pair,
        "verify/blend, cached": ["train", *data],
        "analyze": ["analyze"],
    }
    rows = []
    for size in (options.responses // 10, options.responses):
        with TemporaryDirectory(dir=options.root) as root:
            multiply(shards, Store(Path(root, "store")), size)
            for name, step in steps.items() if size == options.responses else list(steps.items())[:2]:
                seconds, megabytes = timed([POLYROUTE, *step, f"paths.root={root}"])
                rows.append(
                    {
                        "responses": f"{size:,}",
                        "step": name,
                        "time": f"{seconds:.0f} s",
                        "peak memory": f"{megabytes / 1000:.1f} GB",
                    }
                )
            for report in Path(root).glob("outputs/analyze/*/report.html"):
                rows[-1]["report"] = f"{report.stat().st_size / 1e6:.1f} MB"
    print_table("Whole commands", rows)


if __name__ == "__main__":
    main()
