"""How many everyday messages and unseen word problems the proxy would route, with languages detected."""

import argparse
import csv
from pathlib import Path

from benchmarks.common import print_table
from polyroute.datasets.local import FileDataset
from polyroute.languages.detection import detect
from polyroute.routing import scope
from polyroute.routing.scope import Scope

# Model-written, and used for nothing but this measurement.
HELD_OUT = Path(__file__).with_name("everyday_held_out.csv")
STOCK = Path(scope.__file__).with_name("stock.json")


def everyday_messages():
    with HELD_OUT.open(encoding="utf-8") as file:
        return [row["text"] for row in csv.DictReader(file)]


def questions_by_id(recording):
    """Each id's question in every language, in the order of the ids."""
    found = {}
    for _, example in FileDataset(name="any", path=recording).rows():
        found.setdefault(example.id, {})[example.question.language] = example.question
    return [list(found[id].values()) for id in sorted(found)]


def flat(groups):
    return [question for group in groups for question in group]


def routed_share(fitted, texts):
    return sum(bool(fitted.task_of(text, detect(text)[0], (), fitted.tasks)) for text in texts) / len(texts)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path, help="the folder of recorded responses")
    parser.add_argument("--write-stock", action="store_true", help=f"fit {STOCK.name} again")
    options = parser.parse_args()

    def read(name):
        return questions_by_id(options.recordings / f"{name}.jsonl.gz")

    mgsm = read("gpt35.mgsm")
    if options.write_stock:
        stock = Scope.fit(flat(mgsm) + flat(read("qwen_32b.global_mmlu_lite")))
        STOCK.write_text(stock.model_dump_json(indent=1) + "\n")
    training = flat(mgsm[::2])
    fitted, seen = Scope.fit(training), {question.language for question in training}
    # The other ids of MSVAMP were looked at while the traits were chosen.
    msvamp = flat(read("llama2_7b.msvamp")[1::2])
    tests = {
        "Everyday messages": everyday_messages(),
        "MGSM, other questions": [question.text for question in flat(mgsm[1::2])],
        "MSVAMP, training languages": [each.text for each in msvamp if each.language in seen],
        "MSVAMP, other languages": [each.text for each in msvamp if each.language not in seen],
    }
    rows = [
        {"Messages": name, "Count": len(texts), "Routed": f"{routed_share(fitted, texts):.1%}"}
        for name, texts in tests.items()
    ]
    print_table("Fitted to half of MGSM", rows)


if __name__ == "__main__":
    main()
