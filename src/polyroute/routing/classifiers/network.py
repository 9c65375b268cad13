"""The neural router's layers, and their training with Lightning."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol, Self

import numpy as np
import torch
from lightning import LightningModule, Trainer
from lightning.fabric.plugins.environments import LightningEnvironment
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch.callbacks import EarlyStopping
from torch import Tensor, nn
from torch.utils.data import BatchSampler, DataLoader, RandomSampler, TensorDataset

from polyroute.base.errors import UserError

# The share of names shown as unknown in training, so that a new language or subject works.
_UNKNOWN_SHARE = 0.1


class TrainingSettings(Protocol):
    learning_rate: float
    weight_decay: float
    batch_size: int
    patience: int
    trainer: dict[str, Any]


class Network(nn.Module):
    """One encoder reads each response in turn, with the question and its language and subject vectors."""

    def __init__(
        self,
        question: int,
        response: int,
        responses: int,
        names: Sequence[int],
        width: int,
        embedding: int,
        dropout: float,
    ) -> None:
        super().__init__()
        self.embeddings = nn.ModuleList(nn.Embedding(count + 1, embedding, padding_idx=0) for count in names)
        for table in self.embeddings.parameters():
            table.data *= 0.1
        context = question + embedding * len(names) + 1
        self.encoder = nn.Sequential(nn.Linear(context + response, width), nn.GELU(), nn.Dropout(dropout))
        self.head = nn.Linear(width * max(1, responses), 1)

    def forward(self, question: Tensor, responses: Tensor, codes: Tensor) -> Tensor:
        if self.training:
            codes = codes * (torch.rand(codes.shape, device=codes.device) > _UNKNOWN_SHARE)
        named = [table(codes[:, index]) for index, table in enumerate(self.embeddings)]
        context = torch.cat([question, *named, question.new_ones(len(question), 1)], dim=1)[:, None]
        if responses.shape[1]:
            context = torch.cat([context.expand(-1, responses.shape[1], -1), responses], dim=2)
        return self.head(self.encoder(context).flatten(1))[:, 0]

    def restore(self, weights: dict[str, list[Any]]) -> Self:
        """The network with these weights, in double precision so that a row scores the same in any batch."""
        self.load_state_dict({name: torch.tensor(values) for name, values in weights.items()})
        return self.double().eval()

    def logits(self, arrays: Sequence[np.ndarray]) -> np.ndarray:
        question, responses, codes = map(torch.as_tensor, arrays)
        with torch.inference_mode():
            return self(question.double(), responses.double(), codes).numpy()


class _Training(LightningModule):
    def __init__(self, network: Network, settings: TrainingSettings) -> None:
        super().__init__()
        self.network, self.settings = network, settings
        self.losses: dict[str, list[float]] = {"train_loss": [], "val_loss": []}
        self.best = self._weights()

    def _weights(self) -> dict[str, Tensor]:
        return {name: tensor.detach().cpu().clone() for name, tensor in self.network.state_dict().items()}

    def _loss(self, name: str, batch: list[Tensor]) -> Tensor:
        *inputs, labels = batch
        loss = nn.functional.binary_cross_entropy_with_logits(self.network(*inputs), labels.float())
        self.log(name, loss, on_step=False, on_epoch=True, batch_size=len(labels))
        return loss

    def training_step(self, batch: list[Tensor]) -> Tensor:
        return self._loss("train_loss", batch)

    def validation_step(self, batch: list[Tensor]) -> Tensor:
        return self._loss("val_loss", batch)

    def on_train_epoch_end(self) -> None:
        for name, curve in self.losses.items():
            curve.append(float(self.trainer.callback_metrics[name]))
        if self.losses["val_loss"][-1] == min(self.losses["val_loss"]):
            self.best = self._weights()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(
            self.parameters(), self.settings.learning_rate, weight_decay=self.settings.weight_decay
        )


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """A fixed seed and one thread, so that a result does not depend on the machine's cores."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(threads)


def _loader(arrays: Sequence[np.ndarray], rows: np.ndarray, size: int) -> DataLoader:
    """Shuffled batches of the rows. Each is sliced at once, which is far quicker than collating."""
    dataset = TensorDataset(*(torch.as_tensor(array[rows]) for array in arrays))
    return DataLoader(
        dataset, sampler=BatchSampler(RandomSampler(dataset), size, drop_last=False), batch_size=None
    )


def train(
    network: Network, arrays: Sequence[np.ndarray], held: np.ndarray, settings: TrainingSettings
) -> dict[str, list[float]]:
    """Leaves the weights of the best epoch in `network`, and returns the loss curves."""
    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    quiet = dict.fromkeys(
        ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False
    )
    options: dict[str, Any] = {**quiet, "num_sanity_val_steps": 0, **settings.trainer}
    module = _Training(network, settings)
    with warnings.catch_warnings(action="ignore"):
        try:
            # Left to itself, Lightning would take a Slurm job or an MPI library for a distributed run.
            trainer = Trainer(
                callbacks=[EarlyStopping("val_loss", patience=settings.patience)],
                plugins=[LightningEnvironment()],
                **options,
            )
        except (TypeError, ValueError, MisconfigurationException) as error:
            raise UserError(f"Lightning refuses classifier.trainer: {error}") from None
        fitting = held if held.all() else ~held
        trainer.fit(module, _loader(arrays, fitting, settings.batch_size), _loader(arrays, held, 4096))
    network.cpu().load_state_dict(module.best)
    return module.losses
