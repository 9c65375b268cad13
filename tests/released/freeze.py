"""Writes down what a release stores, decides and offers: `python -m tests.released.freeze FOLDER`.

Run it once per format, in a checkout of the release and with that commit's tests. It wrote `1/` at 78e9be6,
and `2/` at b9b14af.
"""

import inspect
import json
import re
import shutil
import sys
from importlib import import_module
from pathlib import Path
from tempfile import mkdtemp

from omegaconf import OmegaConf
from polyroute.commands.config import CONFIG_FOLDER
from polyroute.nesting import flatten

from polyroute import Router
from polyroute.commands.cli import COMMANDS
from polyroute.store import Store
from tests import toy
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
    [f"plugins=[{PLUGIN}]", f"strategy._target_={PLUGIN}.Twice", "strategy.name=twice"],
]
PACKAGES = (
    "",
    ".tasks",
    ".features",
    ".routing.classifiers",
    ".routing.policies",
    ".routing.scope",
    ".store",
)
DOCUMENTED = (
    "generation.strategies.Strategy",
    "benchmarks.base.Dataset",
    "records.Example",
    "records.Reference",
    "generation.strategies.inherited",
    "generation.runner.Job",
    "training.loading.Loader",
    "training.experiment.run_experiment",
    "training.fitting.Recipe",
    "store.importing.import_responses",
    "serving.app.create_app",
    "prices.Price",
    "usage.Usage",
    "routes.Route",
)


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
    succeed(root, "import", f"path={write_rows(folder / 'imported.jsonl', toy.rows(1)[:1])}")
    shutil.copytree(root / "store", folder / "generated", ignore=shutil.ignore_patterns("*.lock"))
    responses = {
        f"{shard.header.model} {shard.header.strategy} {key}": [
            getattr(response, name) for name in ("text", "reasoning", "calls", "tokens", "cost")
        ]
        for shard in Store(root / "store").shards()
        for key, (_, response) in shard.read().rows.items()
    }
    return {"jobs": JOBS, "responses": responses}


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
    return {
        "asked": [[*question, responses] for question, responses in asked.items()],
        "decisions": decisions,
    }


def parameters(function):
    return [name for name in inspect.signature(function).parameters if name != "self"]


def offered(value):
    """A function's parameters, or those of a class's constructor and of each public method."""
    if not inspect.isclass(value):
        return {"": parameters(value)} if inspect.isfunction(value) else {}
    own = (name for base in value.__mro__ if "polyroute" in base.__module__ for name in vars(base))
    members = {name: getattr(value, name) for name in own if not name.startswith(("_", "model_"))}
    found = {name: parameters(m) if callable(m) else None for name, m in members.items()}
    return found if issubclass(value, Exception) else {"": parameters(value), **found}


def freeze_names(folder):
    files = [*CONFIG_FOLDER.rglob("*.yaml"), *folder.glob("routers/*.json")]
    names = {
        name for file in files for name in re.findall(r'_target_"?: ?"?(polyroute[\w.]+)', file.read_text())
    }
    names |= {f"polyroute{p}.{name}" for p in PACKAGES for name in import_module(f"polyroute{p}").__all__}
    names = {name for name in names if name.startswith("polyroute.")}
    names |= {f"polyroute.{name}" for name in DOCUMENTED}
    places = (name.rpartition(".") for name in sorted(names))
    return {f"{module}.{name}": offered(getattr(import_module(module), name)) for module, _, name in places}


def freeze_overrides():
    """The keys of each command, alone and with each choice of each of its groups."""
    groups = {"generate": "model provider dataset strategy", "train": "features classifier policy split"}
    choices = [[command] for command in COMMANDS]
    for command, names in groups.items():
        files = (file for group in names.split() for file in sorted((CONFIG_FOLDER / group).glob("*.yaml")))
        choices += [[command, f"{file.parent.name}={file.stem}"] for file in files]
    keys = {}
    for command, *choice in choices:
        tree = OmegaConf.to_container(toy.config(*choice, command=command))
        group = "".join(choice).partition("=")[0]
        keys[" ".join([command, *choice])] = " ".join(k for k, _ in flatten(tree) if k.startswith(group))
    return keys


def main(folder):
    parts = {
        "store": freeze_store(folder, Path(mkdtemp())),
        "routers": freeze_routers(folder, Path(mkdtemp())),
        "names": freeze_names(folder),
        "overrides": freeze_overrides(),
    }
    for name, content in parts.items():
        lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in content.items())
        (folder / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
