"""Generation jobs over made-up questions, and what they stored."""

from functools import cache

from polyroute import Endpoint, Question
from polyroute.generation.runner import Job
from polyroute.money import Usage
from polyroute.records import Example, Reference
from polyroute.store import Store
from tests.toy import strategy

KEY = "sk-test-0123456789abcdef"


def examples(count):
    return [Example(str(n), Question(f"Frage {n}?", "de", "number"), Reference("7")) for n in range(count)]


@cache
def shipped(name):
    """A preset with its German wording, which is slow to build for every job."""
    return strategy(name).pin(["de"])


def make_job(url, folder, count=1, name="native", provider=None, asked=None, retry_refused=False, **settings):
    provider = {"base_url": url, "backoff": 0.01, "retries": 2, **(provider or {})}
    endpoint = Endpoint(**{"id": "m", "provider": provider, **settings})
    asking = shipped(name) if isinstance(name, str) else name
    return Job(
        Store(folder), endpoint, asking, "d", {"de": asked or examples(count)}, retry_refused=retry_refused
    )


def responses(job):
    return [response for _, response in job.shards["de"].read().rows.values()]


def only_response(job):
    job.run()
    [response] = responses(job)
    return response


def stored_bill(folder):
    return Usage.of(bill for shard in Store(folder).shards() for bill in shard.paid())
