"""A part of each kind, as a user of release 78e9be6 wrote them. Later releases must run this unchanged."""

import numpy as np

from polyroute import Question
from polyroute.datasets.base import Dataset
from polyroute.features import FeatureGroup
from polyroute.generation.strategies import Strategy
from polyroute.records import Example, Reference
from polyroute.routing.classifiers import Classifier, Model
from polyroute.routing.policies import Policy, Rule


class Sums(Dataset):
    def load(self):
        questions = {n: Question(f"Was ist {n} und {n + 3}?", "de", "number") for n in range(self.limit)}
        return {"de": [Example(str(n), q, Reference(str(2 * n + 3))) for n, q in questions.items()]}


class Twice(Strategy):
    """Asks one prompt twice, and keeps the shorter reply."""

    def compose(self, language):
        return {"lead": "Be brief."}

    async def ask(self, question, generate):
        prompt = f"{self.wording(question.language)['lead']}\n{question.text}"
        return min([await generate(prompt), await generate(prompt)], key=lambda response: len(response.text))


class Doubt(FeatureGroup):
    @property
    def columns(self):
        return "question_letters", "maybes"

    def source(self, reply):
        return reply.question.text, reply.text, reply.reading.answer, reply.answer_text

    def row(self, source):
        return [len(source[0]), source[1].count("Maybe")]


class Direction(Model):
    weights: list[float]

    def logits(self, inputs):
        return np.nan_to_num(inputs.flat()) @ np.array(self.weights)


class Centroids(Classifier):
    def fit(self, inputs, labels, ids, seed):
        rows = np.nan_to_num(inputs.flat())
        gap = rows[labels].mean(axis=0) - rows[~labels].mean(axis=0)
        return Direction(weights=(gap / (1 + rows.var(axis=0))).tolist())


class Highest(Rule):
    def wanted(self, view):
        return ~view.asked

    def confidence(self, view):
        return 1 / (1 + np.exp(-view.logits))


class Greedy(Policy):
    def rule(self, logits, data):
        assert logits.shape == data.right.shape == data.correct.shape
        return Highest()
