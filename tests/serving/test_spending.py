"""One spending limit for all the proxies of a project."""

import pytest

from tests.proxy import post, proxy, sums_router

pytestmark = pytest.mark.slow
# Dollars. A reply costs 0.00015, and a request with 50 tokens to write reserves about twice that.
LIMIT = {"limit": 0.002}


def test_the_limit_holds_over_two_proxies_and_a_restart(server, tmp_path):
    server.script("Ja.")

    def serving():
        return proxy(sums_router(), server, root=tmp_path, spending=LIMIT)

    with serving() as first, serving() as second:
        statuses = [post(client, max_tokens=50).status_code for _ in range(10) for client in (first, second)]
    assert statuses[:2] == [200, 200] and statuses[-2:] == [429, 429]
    with serving() as restarted:
        assert post(restarted, max_tokens=50).status_code == 429
    assert 0.0015 < len(server.requests) * 0.00015 <= LIMIT["limit"]


def test_a_proxy_without_a_limit_opens_no_database(server, tmp_path):
    server.script("Ja.")
    with proxy(sums_router(), server, root=tmp_path) as client:
        assert post(client).status_code == 200
    assert not list(tmp_path.glob("*.db"))
