"""Writes down what a release stores and decides: `python freeze.py FOLDER`.

Run it once per release, with that release installed and its own `tests` on PYTHONPATH. It wrote `3/` at
ddf0bee. Its earlier forms wrote `1/` at 78e9be6 and `2/` at b9b14af.
"""

import json
import shutil
import sys
from pathlib import Path
from tempfile import mkdtemp

from omegaconf import OmegaConf

from polyroute import Router
from polyroute.commands.cli import COMMANDS
from polyroute.store import Store
from tests import tickets, toy
from tests.conftest import latest, succeed, write_rows
from tests.server import Server, completion

PLUGIN = "tests.released.plugin"
FEW_TREES = "classifier.n_estimators=8"
PRICES = "prices={toy:1,translate:6}"
ROUTERS = {
    "pair-xgb": ["policy=pair", "classifier=xgb", FEW_TREES],
    "pair-neural": ["policy=pair", "classifier=neural", "classifier.width=4"],
    "verify-blend": ["classifier.trees.n_estimators=8"],
    "upfront-xgb": ["policy=upfront", "policy.fallback=false", "classifier=xgb", FEW_TREES],
    "cascade-mlp": ["policy=cascade", "classifier=mlp", "classifier.hidden_layer_sizes=[6]"],
    "vote-linear": ["policy=vote", "classifier=linear", "routes=[native,translate,sel_trans]"],
    "economy": ["policy=economy", "routes=[native,translate,sel_trans]", "classifier=linear", PRICES],
    "economy-capped": ["policy=economy", "policy.max_cost=0.6", "classifier=xgb", FEW_TREES, PRICES],
    "fallback": ["classifier=linear", "policy.margin=100"],
    "plugin": [
        *(f"plugins=[{PLUGIN}]", f"policy._target_={PLUGIN}.Greedy", "policy.fallback=false"),
        *("classifier=linear", "~classifier.C", f"classifier._target_={PLUGIN}.Centroids"),
        f"+features.groups.doubt._target_={PLUGIN}.Doubt",
    ],
}
JOBS = [
    *([f"strategy={name}"] for name in ("native", "translate", "self_translate", "prompt_routing")),
    *([f"strategy={name}"] for name in ("scot_native", "scot_trans", "sel_trans", "english", "judge")),
    ["strategy=direct", "strategy.top_logprobs=0"],
    ["strategy=direct_translate", "strategy.top_logprobs=0"],
    ["strategy=pivot"],
    ["strategy=as_is"],
    [f"plugins=[{PLUGIN}]", f"strategy._target_={PLUGIN}.Twice", "strategy.name=twice"],
]
GRADE = ["grade", "models=[toy]", "datasets=[chat]"]
TICKET_PRICES = "prices={cheap:{input:1,output:1},dear:{input:10,output:10}}"
SMALL_TALK = ["Hallo, wie geht es dir?", "Schreibe ein Gedicht über das Meer."]


def open_rows():
    place = {"model": "toy", "dataset": "chat", "strategy": "native", "language": "de", "task": "open"}
    return [{**place, "id": n, "question": f"Frage {n}?", "response": f"Antwort {n}."} for n in range(2)]


def freeze_store(folder, root):
    file = write_rows(root / "questions.jsonl", toy.rows(2, routes=["native"])[::3])
    shutil.copy(file, folder)
    with Server() as server:
        server.reply = lambda request: completion(f"Answer: {len(server.requests)}", reasoning_content="Hm.")
        model = ["model=llama", "provider=vllm", f"provider.base_url={server.url}"]
        for job in JOBS:
            succeed(
                root, "generate", *model, "dataset=file", "dataset.name=toy", f"dataset.path={file}", *job
            )
        imported = write_rows(folder / "imported.jsonl", [*toy.rows(1)[:1], *open_rows()])
        succeed(root, "import", f"path={imported}")
        server.reply = lambda request: "Score: 8" if "Antwort 0." in request.prompt else "Score: 3"
        succeed(root, *GRADE, *model)
    shutil.copytree(root / "store", folder / "generated", ignore=shutil.ignore_patterns("*.lock"))
    responses = {
        f"{shard.header.model} {shard.header.strategy} {key}": [
            getattr(response, name) for name in ("text", "reasoning", "calls", "tokens", "cost")
        ]
        for shard in Store(root / "store").shards()
        for key, (_, response) in shard.read().rows.items()
    }
    grades = {
        key: example.reference.score
        for shard in Store(root / "store").shards("toy", "chat")
        for key, (example, _) in shard.read().rows.items()
    }
    return {"jobs": JOBS, "responses": responses, "grade": GRADE, "grades": grades}


def freeze_routers(folder, root):
    succeed(root, "import", f"path={write_rows(root / 'rows.jsonl', toy.rows(60))}")
    asked = {}
    for row in toy.rows(4, start=70):
        asked.setdefault((row["question"], row["language"]), {})[row["strategy"]] = row["response"]
    decisions = {}
    for name, overrides in ROUTERS.items():
        data = ["model=recorded", "model.name=toy", "dataset=recorded", "dataset.name=toy"]
        succeed(root, "train", *data, "split.train_share=0.7", *overrides)
        file = folder / "routers" / f"{name}.json"
        file.parent.mkdir(exist_ok=True)
        router = Router.load(shutil.copy(latest(root, "train", "router.json"), file))
        chosen = (
            router.choose(*question, responses={route: responses[route] for route in router.routes})
            for question, responses in asked.items()
        )
        decisions[name] = [[d.strategy, d.answer, d.confidence, d.asked] for d in chosen]
    scope = Router.load(folder / "routers" / "economy.json").saved.scope
    return {
        "scope": {text: scope.task_of(text, "de", (), ["number"]) for text in [toy.QUESTION, *SMALL_TALK]},
        "asked": [[*question, responses] for question, responses in asked.items()],
        "decisions": decisions,
    }


def freeze_log_router(folder, root):
    """A router that learned from an application's log without gold, and so has a promise."""
    succeed(root, "import", f"path={write_rows(root / 'log.jsonl', tickets.rows('label'))}")
    succeed(
        root,
        *("train", "dataset=toy", "routes=all", "reference=dear/as_is", TICKET_PRICES),
        *("policy=economy", "policy.max_disagreement=0.1", "classifier=linear"),
    )
    router = Router.load(shutil.copy(latest(root, "train", "router.json"), folder / "routers" / "log.json"))
    decisions = []
    for language, templates in tickets.TICKETS.items():
        for topic, template in templates.items():
            for cheap in (topic, "Hm."):
                text, responses = template.format(77), {"cheap/as_is": cheap, "dear/as_is": topic}
                request = {"messages": [tickets.SYSTEM, {"role": "user", "content": text}]}
                d = router.choose(text, language, responses=responses, request=request)
                decisions.append([text, language, request, responses, [d.strategy, d.answer, d.asked]])
    user = {"role": "user", "content": tickets.TICKET}
    other_system = {"role": "system", "content": "You are a cheerful travel guide. Suggest one city."}
    requests = [{"messages": turns} for turns in ([tickets.SYSTEM, user], [other_system, user], [user])]
    return {
        "decisions": decisions,
        "promise": router.saved.promise.model_dump(),
        "prompts": [[request, router.saved.scope.tasks_by_prompt(request)] for request in requests],
    }


def dotted_keys(tree, prefix=""):
    for key, value in tree.items():
        if isinstance(value, dict) and value:
            yield from dotted_keys(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}"


def freeze_overrides():
    """The keys of each command, alone and with each choice of each of its groups."""
    groups = {"generate": "model provider dataset strategy", "train": "features classifier policy split"}
    choices = [[command] for command in COMMANDS]
    for command, names in groups.items():
        files = (
            file for group in names.split() for file in sorted(toy.CONFIG_FOLDER.glob(f"{group}/*.yaml"))
        )
        choices += [[command, f"{file.parent.name}={file.stem}"] for file in files]
    keys = {}
    for command, *choice in choices:
        tree = OmegaConf.to_container(toy.config(*choice, command=command))
        group = "".join(choice).partition("=")[0]
        keys[" ".join([command, *choice])] = " ".join(k for k in dotted_keys(tree) if k.startswith(group))
    return keys


def main(folder):
    parts = {
        "store": freeze_store(folder, Path(mkdtemp())),
        "routers": freeze_routers(folder, Path(mkdtemp())),
        "log": freeze_log_router(folder, Path(mkdtemp())),
        "overrides": freeze_overrides(),
    }
    for name, content in parts.items():
        lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in content.items())
        (folder / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
