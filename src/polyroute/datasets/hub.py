"""The calls to the Hugging Face hub, through `datasets`. A source may also be a repository on disk."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from polyroute.base.errors import UserError

HubRow = dict[str, Any]


@contextmanager
def _loading(source: str, config: str | None) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # `datasets` has no common base for its network, format and script errors.
        raise UserError(
            f"Could not load {source}{f' ({config})' if config else ''}: {error}\n"
            "Without access to the hub, download the dataset elsewhere and pass dataset.path=FOLDER."
        ) from None


def current_commit(source: str, revision: str | None) -> str | None:
    """The commit that a revision names now. None for a repository on disk, or if the hub does not answer."""
    if Path(source).is_dir():
        return None
    from huggingface_hub import HfApi

    try:
        return HfApi().dataset_info(source, revision=revision, timeout=10).sha
    except Exception:  # Loading then uses the cache, or reports the cause.
        return None


def config_names(source: str, revision: str | None) -> list[str]:
    import datasets

    with _loading(source, None):
        return datasets.get_dataset_config_names(source, revision)


def download(source: str, config: str | None, split: str, revision: str | None) -> list[HubRow]:
    """The rows of one config and split."""
    import datasets

    with _loading(source, config):
        loaded = datasets.load_dataset(source, config, split=split, revision=revision)
        if loaded.info.builder_name == "csv":
            # The CSV reader takes an option "None" for a blank. Only it accepts the setting against that, so
            # the files, which are now in the cache, are read again.
            loaded = datasets.load_dataset(
                source, config, split=split, revision=revision, keep_default_na=False
            )
        return loaded.to_list()
