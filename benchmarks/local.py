"""A whole `generate` job with granite-3.3-2b in int8, in float32 and under Ollama, on the same questions.

The strategy is direct_translate, which both reads and writes: a translation, and then an answer.
"""

from pathlib import Path
from shutil import rmtree

from benchmarks import ollama
from benchmarks.common import POLYROUTE, config, parser, print_table, timed
from polyroute import load_responses
from polyroute.stats import Sample, paired_difference


def generate(name, options, *model, server=None):
    """The job's timing and its responses. Loading and quantising the model are part of it."""
    root = options.root / name
    rmtree(root, ignore_errors=True)
    job = [
        *("dataset=global_mmlu_lite", f"dataset.path={options.questions}", "dataset.languages=[de,zh]"),
        *(f"dataset.limit={options.limit}", "strategy=direct_translate", f"paths.root={root}"),
    ]
    timing = timed([POLYROUTE, "generate", *model, "model.max_tokens=128", *job], beside=server)
    print(f"{name}: {timing.seconds:.0f} s", flush=True)
    return timing, load_responses(root).set_index(["language", "id"]).sort_index()


def run_ollama(options):
    model_id = config("model=granite", command="generate").model.id
    with ollama.serving(options.ollama, model_id, options.root) as (server, url):
        provider = "provider=ollama", f"provider.base_url={url}", f"provider.concurrency={ollama.PARALLEL}"
        model = "model=custom", "model.name=ollama", f"model.id={ollama.NAME}", "model.temperature=0"
        return generate("ollama", options, *model, *provider, server=server)


def row(name, timing, responses, runs):
    exact = runs["float32"][1]
    change = (responses["score"] - exact["score"]).dropna().reset_index()
    gain = paired_difference(Sample.of(change["score"], change["id"], change["language"]))
    mean, low, high = 100 * gain.mean, 100 * gain.low, 100 * gain.high
    return {
        "": name,
        "seconds": f"{timing.seconds:.0f}",
        "times int8's": f"{timing.seconds / runs['int8'][0].seconds:.2f}",
        "peak GB": f"{timing.megabytes / 1000:.1f}",
        "tokens read": responses["prompt_tokens"].sum(),
        "written": responses["completion_tokens"].sum(),
        "accuracy": f"{100 * responses['score'].mean():.1f}",
        "against float32": f"{mean:+.1f} ({low:+.1f}, {high:+.1f})",
        "same answer": f"{(responses['answer_read'] == exact['answer_read']).mean():.0%}",
    }


def main():
    arguments = parser(__doc__, recordings=False)
    arguments.add_argument("questions", type=Path, help="a folder of Global-MMLU-Lite's rows")
    arguments.add_argument("--root", type=Path, default=Path("outputs/benchmarks"), help="the working folder")
    arguments.add_argument("--limit", type=int, default=32, help="questions per language")
    arguments.add_argument("--ollama", default="ollama", help="the program")
    options = arguments.parse_args()
    options.root = options.root.resolve()
    options.root.mkdir(parents=True, exist_ok=True)
    runs = {"Ollama, Q4_0": run_ollama(options)}
    for precision in ("int8", "float32"):
        runs[precision] = generate(precision, options, "model=granite", f"model.precision={precision}")
    print_table("A whole generate job", [row(name, *run, runs) for name, run in runs.items()])


if __name__ == "__main__":
    main()
