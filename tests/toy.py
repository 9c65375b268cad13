"""Made-up sums and responses with a signal to learn: most wrong ones hedge, and their sums fail."""

import random
from functools import cache

from hydra import compose, initialize_config_dir

from polyroute.exchange.importer import import_responses
from polyroute.project.config import CONFIG_FOLDER, build, build_features
from polyroute.routes import Route
from polyroute.rows.layout import Layout
from polyroute.store import Store
from polyroute.training.fitting import Recipe, Tuning
from polyroute.training.loading import Loader
from tests.conftest import write_rows

QUESTIONS = {
    "de": "Anna hat {} Äpfel und kauft {} dazu. Wie viele Äpfel hat sie jetzt?",
    "es": "Ana tiene {} manzanas y compra {} más. ¿Cuántas manzanas tiene ahora?",
    "sw": "Anna ana matufaha {} na ananunua mengine {}. Sasa ana matufaha mangapi?",
}
ENGLISH = "Anna has {} apples and buys {} more. How many apples does she have now?"
QUESTION = QUESTIONS["de"].format(4, 5)
RIGHT, WRONG = "We add them up.\nAnswer: 9", "Maybe, I am not sure, 4 + 5 = 11.\nAnswer: 11"
ROUTES = ("native", "translate", "sel_trans")
_ACCURACY = {"native": 0.6, "translate": 0.7, "sel_trans": 0.6}


def rows(count=60, dataset="toy", model="toy", routes=ROUTES, start=0, telling=0.9):
    """`telling` is the share of wrong responses that give themselves away."""
    made = []
    for number in range(start, start + count):
        a, b = 10 + number, 3 + number * 7 % 11
        for language, template in QUESTIONS.items():
            for strategy in routes:
                chance = random.Random(f"{number}{language}{strategy}")
                total = a + b + (0 if chance.random() < _ACCURACY[strategy] else chance.randint(1, 9))
                hedge = total != a + b and chance.random() < telling
                working = f"Maybe, I am not sure, {a} + {b} = {total}." if hedge else "We add them up."
                words = ENGLISH.format(a, b).split()[: chance.randint(5, 14)]
                lead = f"<translation>{' '.join(words)}</translation>\n" * (strategy == "translate")
                place = {"model": model, "dataset": dataset, "id": f"q{number}", "language": language}
                question = {
                    "question": template.format(a, b),
                    "question_en": ENGLISH.format(a, b),
                    "task": "number",
                }
                response = {"strategy": strategy, "response": f"{lead}{working}\nAnswer: {total}"}
                made.append({**place, **question, **response, "answer": str(a + b)})
    return made


def hard_rows(count, accuracy, costs=None, dataset="toy", start=0):
    """Responses whose form says nothing of whether they are right, so that only agreement does.

    `accuracy` maps each route to its chance of being right, or to one by language. `costs` are by route too.
    """
    made = []
    for number in range(start, start + count):
        gold = random.Random(number).randint(1000, 9000)
        for language, template in QUESTIONS.items():
            for name, rate in accuracy.items():
                route, chance = Route.parse(name, "toy"), random.Random(f"{number}{language}{name}")
                is_right = chance.random() < (rate[language] if isinstance(rate, dict) else rate)
                filler = " ".join(
                    chance.choices(ENGLISH.replace("{}", "some").split(), k=chance.randint(3, 40))
                )
                made.append(
                    {
                        **{"model": route.model, "strategy": route.stored_strategy, "dataset": dataset},
                        **{"id": f"q{number}", "language": language, "task": "number", "answer": str(gold)},
                        "question": template.format(10 + number, 5),
                        "response": f"{filler}.\nAnswer: {gold if is_right else chance.randint(1000, 9000)}",
                        "cost": costs and costs[name],
                    }
                )
    return made


def hard_batch(folder, count, accuracy, costs=None):
    return loader(folder, hard_rows(count, accuracy, costs), tuple(accuracy)).load("toy").data


@cache
def config(*overrides, command="train"):
    with initialize_config_dir(str(CONFIG_FOLDER), version_base="1.3"):
        return compose(command, list(overrides))


def strategy(name, *overrides):
    return build(config(f"strategy={name}", *overrides, command="generate"), "strategy")


def recipe(policy, classifier="linear", *overrides, seed=0, trials=0):
    cfg = config(f"policy={policy}", f"classifier={classifier}", *overrides)
    return Recipe(build(cfg, "policy"), build(cfg, "classifier"), Tuning(trials=trials), seed)


def loader(folder, made, routes=ROUTES[:2], *overrides):
    store = Store(folder / "store")
    import_responses(write_rows(folder / "rows.jsonl", made), store, Layout())
    assumed = {route: strategy(Route.parse(route, "").strategy) for route in routes}
    return Loader(store, made[0]["model"], routes, build_features(config(*overrides)), assumed=assumed)
