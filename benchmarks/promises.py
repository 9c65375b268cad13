"""How often a promise, or with gold an estimate, holds on simulated questions whose truth is known."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit

from polyroute.records import Question
from polyroute.routing.classifiers.dense import Linear
from polyroute.routing.policies import play
from polyroute.routing.policies.economy import Economy
from polyroute.table.answers import AnswerDetails, codes_of
from polyroute.table.batch import Batch, LabelledBatch, picked
from polyroute.table.lessons import Course, Lesson
from polyroute.training.fitting import Recipe

OPTIONS = 4
LANGUAGES = {"de": 0.6, "es": 0.25, "sw": 0.15}


@dataclass(frozen=True)
class World:
    """Choice questions of a hidden difficulty, which a noisy feature of each response hints at.

    `routes` maps a name to its accuracy on a middling question and its price, the dearest last. All but that
    one are `handicap` log-odds worse in Swahili. With `copies` above 1, a question comes up to that many
    times, and the hard ones most often.
    """

    routes: tuple[tuple[str, float, float], ...] = (("a", 0.8, 0.05), ("b", 0.85, 0.1), ("dear", 0.93, 1.0))
    handicap: float = 1.0
    copies: int = 1

    def draw(self, count, seed, with_gold=True):
        """`count` distinct questions, and their copies."""
        random = np.random.default_rng(seed)
        names, accuracies, prices = zip(*self.routes, strict=True)
        width, difficulty = len(names), random.normal(size=count)
        languages = random.choice(list(LANGUAGES), count, p=list(LANGUAGES.values())).astype(object)
        handicaps = self.handicap * (languages == "sw")[:, None] * (np.arange(width) < width - 1)
        right = random.random((count, width)) < expit(
            logit(accuracies) - 1.5 * difficulty[:, None] - handicaps
        )
        details = AnswerDetails.from_codes(
            options := np.where(right, 0, random.integers(1, OPTIONS, right.shape))
        )
        hints = (right + random.normal(size=right.shape))[:, :, None].astype(np.float32)
        batch = Batch(
            routes=names,
            question_columns=(),
            response_columns=("hint",),
            languages=languages,
            tasks=np.full(count, "choice", object),
            categories={"language": languages},
            question=np.empty((count, 0), np.float32),
            responses=hints,
            answers=codes_of(details.agrees),
            details=details,
        )
        ones = np.ones(right.shape)
        data = LabelledBatch(
            dataset="simulated",
            batch=batch,
            ids=np.char.mod("q%05d", np.arange(count)).astype(object),
            text_keys=np.full((count, 2), "", object),
            answers=options.astype(str).astype(object),
            correct=(right if with_gold else options == options[:, -1:]).astype(float),
            calls=ones,
            tokens=ones,
            cost=ones * prices,
            truncated=0 * ones,
            reference=None if with_gold else width - 1,
        )
        repeats = 1 + random.binomial(self.copies - 1, expit(2 * difficulty - 2))
        data = data.take(np.arange(count).repeat(repeats))
        return replace(data, ids=np.char.mod("r%06d", np.arange(len(data))).astype(object))


class LoggedLabels:
    """A log with the reference alone. Each word of a text hints at its label, and less often in Swahili."""

    def draw(self, count, seed, with_gold=False):
        data = World((("dear", 0.9, 1.0),)).draw(count, seed, with_gold=False)
        random = np.random.default_rng([seed, 1])
        labels = random.integers(OPTIONS, size=count)
        is_hint = random.random((count, 6)) < np.where(data.batch.languages == "sw", 0.3, 0.5)[:, None]
        topics = np.where(is_hint, labels[:, None], random.integers(OPTIONS, size=is_hint.shape))
        words = np.char.mod("%03x", 97 * (10 * topics + random.integers(10, size=topics.shape)))
        names = np.char.mod("label%d", labels).astype(object)
        lessons = [
            Lesson(Question(" ".join(own), language, "label"), name, (name,))
            for own, language, name in zip(words, data.batch.languages, names, strict=True)
        ]
        batch = replace(data.batch, tasks=np.full(count, "label", object))
        learned = {"lessons": np.array(lessons, object), "course": Course(None, ())}
        return replace(data, batch=batch, answers=names[:, None], **learned)


def truth(fit, population):
    """The rule's loss in points against the dearest route, that in its worst language, and its cost."""
    dearest, population = population.correct[:, -1], fit.seen(population)
    rule, batch = fit.rule, population.batch
    choice, _, asked = play(rule, batch, fit.logits(batch))
    behind = 100 * (dearest - picked(population.correct, choice))
    worst = max(behind[batch.languages == code].mean() for code in LANGUAGES)
    return behind.mean(), worst, population.spent("cost", asked).mean()


def simulate(world, policy, count, trainings, population=20_000):
    """The share of trainings that go over a limit, and the mean true loss and cost."""
    with_gold = policy.max_disagreement is None
    everyone, found = world.draw(population, 2**31, with_gold), []
    for seed in range(trainings):
        fit = Recipe(policy, Linear(), seed=seed).fit(world.draw(count, seed, with_gold))
        loss, worst, cost = truth(fit, everyone)
        limit = policy.tolerance if with_gold else 100 * fit.rule.plan.bound
        found.append((loss > limit or worst > (policy.language_points(not with_gold) or 100), loss, cost))
    return np.mean(found, axis=0)


TENTH = Economy(max_disagreement=0.1)
PAIR = World((("cheap", 0.85, 0.1), ("dear", 0.93, 1.0)))
SURE = Economy(tolerance=1, confidence=0.9)
CASES = {
    "max_disagreement=0.1, two routes": (PAIR, TENTH, 1000),
    "the same, up to 10 copies": (replace(PAIR, copies=10), TENTH, 1000),
    "tolerance=1, three routes": (World(), Economy(tolerance=1), 1000),
    "the same, confidence=0.9": (World(), SURE, 1000),
    "max_disagreement=0.1, three routes": (World(), TENTH, 1000),
    "the same, language_tolerance=15": (World(), TENTH.replace(language_tolerance=15), 2000),
    "tolerance=1 confidence=0.9 language_tolerance=3": (World(), SURE.replace(language_tolerance=3), 1000),
    "max_disagreement=0.1, a student and the log alone": (LoggedLabels(), TENTH, 1000),
}


def main():
    from benchmarks.common import parser, print_table

    arguments = parser(__doc__, recordings=False)
    arguments.add_argument("--trainings", type=int, default=100)
    arguments.add_argument("--population", type=int, default=20_000, help="questions that tell the truth")
    arguments.add_argument("--cases", type=int, nargs="+", default=range(len(CASES)), help="rows, from 0")
    options, rows = arguments.parse_args(), []
    for name, (world, policy, count) in (list(CASES.items())[at] for at in options.cases):
        broken, loss, cost = simulate(world, policy, count, options.trainings, options.population)
        found = {"over a limit": f"{broken:.1%}", "true loss": f"{loss:.2f}", "cost": f"{cost:.1%}"}
        rows.append({"": name, "distinct questions": count, **found})
        print(*rows[-1].values(), sep=" | ", flush=True)
    print_table(
        f"{options.trainings} trainings each: points lost, and the share of the dear route's cost", rows
    )


if __name__ == "__main__":
    main()
