"""Getting a batch started exactly once, and waiting for it to end."""

import logging
import time

from tqdm import tqdm

from polyroute.backends.batches import BatchApi, BatchError, BatchUnknown, Progress, may_have_started
from polyroute.backends.retries import is_transient
from polyroute.generation.batch_files import BatchFolder, BatchRecord

# Batches, each with the API to ask about it.
Watched = list[tuple[BatchApi, BatchRecord]]
TRY_LATER = "Run this again later. If the batch is gone, cancel=true gives it up."
_LONGEST_POLL_SECONDS = 60
# So many polls in a row may fail, each after its own retries, before the wait is given up.
_FAILED_POLLS = 5
log = logging.getLogger(__name__)


def start(batch: BatchRecord, api: BatchApi, folder: BatchFolder) -> None:
    """Its record is saved first, so that whoever finds it without an id knows to ask the provider."""
    batch.file_id = api.upload(batch)
    batch.save()
    try:
        batch.id = api.create(batch, {each.id for each in folder.batches()})
    except BatchUnknown:
        raise
    except BatchError as error:
        if not may_have_started(error.rejection):
            batch.delete()
            raise
        if not _find(batch, api, folder):
            raise
    batch.status = "submitted" if api.runs_by_itself else "waiting for vllm"
    batch.save()
    if api.runs_by_itself:
        batch.requests_path.unlink()
        log.info("Submitted batch %s, of %d requests.", batch.id, batch.size)


def _find(batch: BatchRecord, api: BatchApi, folder: BatchFolder) -> bool:
    batch.id = api.find(batch, {each.id for each in folder.batches()})
    return batch.id is not None


def progress_of(batch: BatchRecord, api: BatchApi, folder: BatchFolder) -> Progress | None:
    """None if a command was stopped before the provider took the batch, whose record is then deleted."""
    if batch.id is None and not _find(batch, api, folder):
        batch.delete()
        return None
    return api.progress(batch)


def wait_for_any(watched: Watched) -> set[str]:
    """Show the batches' progress until some have ended, and return their names. Polls grow rarer."""
    batches = {batch.name: (api, batch) for api, batch in watched}.values()
    seconds, failures = min(api.endpoint.provider.backoff for api, _ in batches), 0
    with tqdm(total=sum(batch.size for _, batch in batches), desc="batches", unit=" requests") as bar:
        while True:
            time.sleep(seconds)
            seconds = min(_LONGEST_POLL_SECONDS, 1.5 * seconds)
            try:
                states = {batch.name: api.progress(batch) for api, batch in batches}
            except BatchError as error:
                if (failures := failures + 1) >= _FAILED_POLLS or not is_transient(error.rejection):
                    raise BatchError(f"{error} {TRY_LATER}", error.rejection) from None
                continue
            failures, bar.n = 0, sum(state.done for state in states.values())
            bar.set_postfix_str(", ".join(sorted({state.status for state in states.values()})))
            if ended := {name for name, state in states.items() if state.has_ended}:
                return ended
