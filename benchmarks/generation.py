"""Request rate under a cost cap, beside other programs, and memory as the store grows."""

import json
import os
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.common import POLYROUTE, parser, print_table, timed
from benchmarks.servers import served, upstream

CONCURRENCY, LATENCY, REQUESTS = 64, 0.5, 2560
# Dollars. Every request is reserved against it, and none is turned away.
CAP = 10
REPLY = "Let us work it out step by step. " * 125 + "Answer: 7"


def questions(folder, count):
    rows = (
        {"id": n, "language": "de", "question": f"Was ist {n} mehr als 3?", "answer": 7} for n in range(count)
    )
    (folder / "questions.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return folder / "questions.jsonl"


def polyroute(program, url, file, limit):
    """The timing of a capped run into a new store, and that store's size in bytes."""
    model = [
        "model=llama",
        "provider=vllm",
        f"provider.base_url={url}",
        f"provider.concurrency={CONCURRENCY}",
    ]
    data = ["dataset=file", "dataset.name=sums", f"dataset.path={file}", f"dataset.limit={limit}"]
    with TemporaryDirectory() as root:
        timing = timed([program, "generate", *model, *data, f"max_cost={CAP}", f"paths.root={root}"])
        return timing, sum(path.stat().st_size for path in Path(root, "store").rglob("*.jsonl"))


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


def rate(name, run):
    with upstream(LATENCY, [REPLY]) as url:
        timing = run(url)
        count, per_second = served(url)
    return {
        "": name,
        "requests": count,
        "per second": f"{per_second:.1f}",
        "of the limit": f"{per_second * LATENCY / CONCURRENCY:.1%}",
        "whole command": f"{timing.seconds:.1f} s",
    }


def memory(name, program, file, limit):
    with upstream(0, [REPLY]) as url:
        timing, size = polyroute(program, url, file, limit)
    return {
        "": name,
        "requests": limit,
        "store": f"{size / 1e6:.0f} MB",
        "peak memory": f"{timing.megabytes:.0f} MB",
    }


def batch_files(folder, count):
    """Planning and writing batches of four-option questions in ten languages."""
    texts = dict.fromkeys(["de", "es", "id", "sw", "yo"], "Welche Aussage über die Wärme trifft zu? " * 7)
    texts |= {
        "hi": "कौन सा कथन सही है? " * 14,
        "bn": "কোন বিবৃতিটি সঠিক? " * 14,
        "si": "නිවැරදි ප්‍රකාශය කුමක්ද? " * 11,
    }
    texts |= {"zh": "下列关于热的说法哪项正确？" * 7, "ko": "열에 대한 설명으로 옳은 것은? " * 8}
    with (folder / "choices.jsonl").open("w") as file:
        for number, (language, text) in product(range(count // len(texts)), texts.items()):
            options = [f"{letter}{number} {text[:40]}" for letter in "wxyz"]
            row = {"id": number, "language": language, "question": f"{number} {text}", "options": options}
            print(json.dumps({**row, "answer": "A"}), file=file)
    model = ["model=llama", "provider=vllm", "provider.batch=true", "provider.batch_requests=50000"]
    data = ["dataset=file", "dataset.name=choices", f"dataset.path={folder / 'choices.jsonl'}"]
    timing = timed([POLYROUTE, "generate", *model, *data, "max_cost=1000", f"paths.root={folder}"])
    files = list(folder.glob("store/_batches/*.requests.jsonl"))
    return {
        "requests": sum(1 for path in files for _ in path.open("rb")),
        "files": f"{len(files)}, {sum(path.stat().st_size for path in files) / 1e6:.0f} MB",
        "whole command": f"{timing.seconds:.1f} s",
        "CPU": f"{os.times().children_user + os.times().children_system:.1f} s",
        "peak memory": f"{timing.megabytes:.0f} MB",
    }


def main():
    arguments = parser(__doc__, recordings=False)
    arguments.add_argument("--lm-eval", help="the lm_eval program, from `pip install 'lm-eval[api]'`")
    arguments.add_argument("--baseline", help="another polyroute program, such as an earlier release's")
    arguments.add_argument(
        "--sizes", type=int, nargs="*", default=[5_000, 50_000], help="requests, for memory"
    )
    arguments.add_argument("--batch", type=int, help="only plan and write batches of this many requests")
    options = arguments.parse_args()
    programs = {"polyroute": POLYROUTE, **({"baseline": options.baseline} if options.baseline else {})}
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        if options.batch:
            print_table("Batches", [batch_files(folder, options.batch)])
            return
        file = questions(folder, REQUESTS)
        rates = [
            rate(name, lambda url, program=program: polyroute(program, url, file, REQUESTS)[0])
            for name, program in programs.items()
        ]
        if options.lm_eval:
            rates.append(
                rate("lm-evaluation-harness", lambda url: harness(options.lm_eval, url, folder, file))
            )
        print_table(f"Concurrency {CONCURRENCY}, {LATENCY} s a reply", rates)
        if options.sizes:
            file = questions(folder, max(options.sizes))
            peaks = [memory(*named, file, size) for size in options.sizes for named in programs.items()]
            print_table(f"Memory, with one file of {max(options.sizes):,} questions", peaks)


if __name__ == "__main__":
    main()
