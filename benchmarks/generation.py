"""Request rate beside lm-evaluation-harness, and memory as the store grows."""

import json
import os
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.common import POLYROUTE, parser, print_table, timed
from benchmarks.upstream import served, upstream

CONCURRENCY, LATENCY, REQUESTS = 64, 0.5, 2560
REPLY = "Let us work it out step by step. " * 125 + "Answer: 7"


def questions(folder, count):
    rows = (
        {"id": n, "language": "de", "question": f"Was ist {n} mehr als 3?", "answer": 7} for n in range(count)
    )
    (folder / "questions.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return folder / "questions.jsonl"


def polyroute(url, folder, file, limit):
    model = [
        "model=llama",
        "provider=vllm",
        f"provider.base_url={url}",
        f"provider.concurrency={CONCURRENCY}",
    ]
    data = ["dataset=file", "dataset.name=sums", f"dataset.path={file}", f"dataset.limit={limit}"]
    return timed([POLYROUTE, "generate", *model, *data, f"paths.root={folder / str(limit)}"])


def harness(program, url, folder, file):
    task = {
        "task": "sums",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": str(file)}},
        "test_split": "test",
        "output_type": "generate_until",
        "doc_to_text": "{{question}}",
        "doc_to_target": "{{answer}}",
        "metric_list": [{"metric": "exact_match"}],
    }
    (folder / "sums.yaml").write_text(json.dumps(task))
    model = f"model=m,base_url={url}/chat/completions,num_concurrent={CONCURRENCY},tokenizer_backend=None"
    command = [program, "--model", "local-chat-completions", "--model_args", model, "--apply_chat_template"]
    return timed(
        [*command, "--tasks", "sums", "--include_path", folder], env=os.environ | {"HF_HUB_OFFLINE": "1"}
    )


def main():
    arguments = parser(__doc__, recordings=False)
    arguments.add_argument("--lm-eval", help="the lm_eval program, from `pip install 'lm-eval[api]'`")
    options = arguments.parse_args()
    with TemporaryDirectory() as name:
        folder, rates, memory = Path(name), [], []
        file = questions(folder, REQUESTS)
        tools = {"polyroute": lambda url: polyroute(url, folder, file, REQUESTS)}
        if options.lm_eval:
            tools["lm-evaluation-harness"] = lambda url: harness(options.lm_eval, url, folder, file)
        for tool, run in tools.items():
            with upstream(LATENCY, [REPLY]) as url:
                timing = run(url)
                count, rate = served(url)
            share = f"{rate * LATENCY / CONCURRENCY:.1%}"
            rates.append(
                {
                    "": tool,
                    "requests": count,
                    "per second": f"{rate:.1f}",
                    "of the limit": share,
                    "whole command": f"{timing.seconds:.1f} s",
                }
            )
        print_table(f"Concurrency {CONCURRENCY}, {LATENCY} s a reply", rates)
        file = questions(folder, 50_000)
        for limit in (5_000, 50_000):
            with upstream(0, [REPLY]) as url:
                peak = polyroute(url, folder, file, limit).megabytes
            stored = sum(path.stat().st_size for path in (folder / str(limit) / "store").rglob("*.jsonl"))
            memory.append(
                {"requests": limit, "store": f"{stored / 1e6:.0f} MB", "peak memory": f"{peak:.0f} MB"}
            )
        print_table("Memory, with one file of 50,000 questions", memory)


if __name__ == "__main__":
    main()
