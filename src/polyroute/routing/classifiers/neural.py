"""A neural router. `network.py` holds what needs PyTorch and Lightning."""

from functools import cached_property
from typing import Any

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from polyroute.base.components import Component
from polyroute.base.extras import require
from polyroute.routing.classifiers.base import Classifier, Inputs, Model, validation_rows
from polyroute.routing.classifiers.encoding import Scaler, Vocabulary
from polyroute.table.batch import Flags, Floats, Names


class Encoding(Component):
    """Inputs as the network's arrays. One scaler serves all responses, as one encoder does."""

    question: Scaler
    response: Scaler
    vocabulary: Vocabulary
    responses: int

    def __call__(self, inputs: Inputs) -> tuple[np.ndarray, ...]:
        return self.question(inputs.question), self.response(inputs.responses), self.vocabulary.codes(inputs)

    def network(self, width: int, embedding: int, dropout: float = 0.0) -> Any:
        from polyroute.routing.classifiers.network import Network

        names = [len(known) for known in self.vocabulary.names.values()]
        return Network(
            self.question.width, self.response.width, self.responses, names, width, embedding, dropout
        )


class NeuralModel(Model):
    encoding: Encoding
    width: int
    embedding: int
    weights: dict[str, list[Any]]
    losses: dict[str, list[float]]

    def model_post_init(self, _: Any) -> None:
        require("neural", "A router that was trained with classifier=neural")

    @cached_property
    def _network(self) -> Any:
        return self.encoding.network(self.width, self.embedding).restore(self.weights)

    def logits(self, inputs: Inputs) -> Floats:
        return self._network.logits(self.encoding(inputs))

    def curves(self) -> dict[str, list[float]]:
        return self.losses


class Neural(Classifier):
    """A small network, stopped early on held-out questions. `trainer` goes to Lightning's Trainer."""

    name: str = "neural"
    width: PositiveInt = 48
    embedding: PositiveInt = 8
    dropout: float = Field(default=0.3, ge=0, lt=1)
    learning_rate: PositiveFloat = 5e-3
    weight_decay: NonNegativeFloat = 0.1
    batch_size: PositiveInt = 256
    patience: PositiveInt = 3
    validation_share: float = Field(default=0.15, gt=0, lt=1)
    trainer: dict[str, Any] = {"max_epochs": 60, "accelerator": "auto", "devices": 1}
    takes_fractions = True

    def model_post_init(self, _: Any) -> None:
        require("neural", "classifier=neural")

    def fit(self, inputs: Inputs, labels: Flags, ids: Names, seed: int) -> Model:
        from polyroute.routing.classifiers.network import seeded, train

        count, shown, columns = inputs.responses.shape
        encoding = Encoding(
            question=Scaler.fit(inputs.question),
            response=Scaler.fit(inputs.responses.reshape(count * shown, columns)),
            vocabulary=Vocabulary.fit(inputs),
            responses=shown,
        )
        held_out = validation_rows(ids, self.validation_share, seed)
        with seeded(seed):
            network = encoding.network(self.width, self.embedding, self.dropout)
            losses = train(network, (*encoding(inputs), labels), held_out, self)
        weights = {name: tensor.tolist() for name, tensor in network.state_dict().items()}
        return NeuralModel(
            encoding=encoding, width=self.width, embedding=self.embedding, weights=weights, losses=losses
        )
