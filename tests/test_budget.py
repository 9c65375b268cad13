"""The budget, alone and shared through SQLite and through PostgreSQL."""

import asyncio
import os
import random
import signal
import sqlite3
import subprocess
import sys
import uuid
from contextlib import closing, suppress
from dataclasses import replace

import pytest

from polyroute import UserError
from polyroute.budget import IN_MEMORY, Budget, LimitReached, SharedLimit, sqlite_url
from tests.billing import PROCESSES

HOUR = 3600


class Clock:
    now = 1_000_000.0

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def one_dollar(state):
    return SharedLimit(1.0, state, uuid.uuid4().hex)


def spend(budget, dollars):
    async def spending():
        async with asyncio.timeout(10):
            budget.settle(await budget.reserve(dollars), dollars)

    asyncio.run(spending())


def test_what_was_reserved_and_not_spent_comes_back():
    budget = Budget(1.0)
    first = budget.try_reserve(0.7)
    assert budget.try_reserve(0.7) is None
    budget.settle(first, 0.2)
    budget.settle(budget.try_reserve(0.7), None)
    assert budget.committed() == pytest.approx(0.9)
    with pytest.raises(LimitReached):
        spend(budget, 0.2)


def test_a_limit_that_is_not_shared_needs_no_database():
    program = (
        "import sys; from polyroute.budget import Budget; budget = Budget(1.0);"
        "budget.settle(budget.try_reserve(0.5), 0.1); budget.close(); sys.exit('sqlalchemy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_the_lower_of_the_own_and_the_shared_limit_holds(one_dollar):
    with closing(Budget(0.5, one_dollar)) as first:
        spend(first, 0.4)
        assert first.try_reserve(0.2) is None
    with closing(Budget(5.0, one_dollar)) as restarted:
        assert restarted.try_reserve(0.7) is None
        assert restarted.try_reserve(0.59)
    with closing(Budget(shared=replace(one_dollar, name=uuid.uuid4().hex))) as unrelated:
        assert unrelated.try_reserve(1.0)


def test_a_killed_jobs_claim_stays_counted_and_holds_nobody_up(one_dollar, clock):
    killed = Budget(shared=one_dollar, clock=clock)
    assert killed.try_reserve(0.6)
    clock.now += 11
    with closing(Budget(shared=one_dollar, clock=clock)) as budget:
        spend(budget, 0.3)
        with pytest.raises(LimitReached):
            spend(budget, 0.3)


def test_a_slow_request_keeps_its_claim_alive_and_is_waited_for(one_dollar, clock, monkeypatch):
    monkeypatch.setattr("polyroute.budget._REFRESH_SECONDS", 0.01)
    slow, other = (Budget(shared=one_dollar, clock=clock) for _ in range(2))

    async def both():
        reservation = await slow.reserve(0.8)
        clock.now += 100
        await asyncio.sleep(0.05)
        waiting = asyncio.create_task(other.reserve(0.8))
        await asyncio.sleep(0.1)
        assert not waiting.done()
        slow.settle(reservation, 0.1)
        return await asyncio.wait_for(waiting, 10)

    with closing(slow), closing(other):
        assert asyncio.run(both()).worst_cost == 0.8


def test_the_window_counts_requests_in_progress_and_forgets_old_ones(one_dollar, clock):
    hourly, start = replace(one_dollar, window=HOUR), clock.now
    with closing(Budget(shared=hourly, clock=clock)) as before_a_restart:
        reservation = before_a_restart.try_reserve(0.6)
        assert before_a_restart.try_reserve(0.6) is None
        before_a_restart.settle(reservation, 0.6)
    clock.now = start + 3000
    with closing(Budget(shared=hourly, clock=clock)) as budget:
        assert (budget.seconds_to_wait(0.3), budget.seconds_to_wait(0.6)) == (None, 600)
        spend(budget, 0.3)
        clock.now = start + HOUR
        asyncio.run(budget.refresh())
        assert budget.seconds_to_wait(0.6) is None
        assert budget.try_reserve(0.8) is None and budget.try_reserve(0.6)


def test_pending_batches_take_the_place_of_their_reservations(one_dollar):
    for pending in (0.5, 0.7):
        with closing(Budget(shared=one_dollar)) as budget:
            assert budget.try_reserve(0.2)
            budget.hold("batches", pending)
    with closing(Budget(shared=one_dollar)) as budget:
        assert budget.committed() == pytest.approx(0.7)


@pytest.mark.parametrize("seed", range(3))
def test_no_hour_is_billed_more_than_the_limit_over_kills_and_restarts(one_dollar, clock, seed):
    chance, hourly = random.Random(seed), replace(one_dollar, window=HOUR)
    proxies = [(Budget(shared=hourly, clock=clock), []) for _ in range(3)]
    bills = []
    for _ in range(200):
        clock.now += chance.choice([0, 0, 1, 5, 30, 400])
        number = chance.randrange(len(proxies))
        (budget, in_flight), event = proxies[number], chance.random()
        if event < 0.5:
            if reservation := budget.try_reserve(chance.choice([0.001, 0.05, 0.2])):
                cost = reservation.worst_cost * chance.choice([0.3, 1])
                in_flight.append((reservation, cost))
                bills.append((clock.now, cost))
        elif event < 0.95:
            if in_flight:
                budget.settle(*in_flight.pop())
        else:
            if event < 0.97:  # Else it is killed.
                budget.close()
            proxies[number] = Budget(shared=hourly, clock=clock), []
    by_hour = [sum(cost for at, cost in bills if start <= at < start + HOUR) for start, _ in bills]
    assert 0.6 < max(by_hour) <= 1 + 1e-9
    assert sum(cost for _, cost in bills) > 2


def spend_in_a_process(limit, bill, killed_after):
    """Spend cents until the limit is reached, writing a byte to the bill for each."""

    async def spending(budget, file):
        with suppress(LimitReached):
            for count in range(1, 1000):
                reservation = await budget.reserve(0.01)
                file.write(b".")
                if count == killed_after:
                    os.kill(os.getpid(), signal.SIGKILL)
                await asyncio.sleep(0.002)
                budget.settle(reservation, 0.01)

    with closing(Budget(shared=limit)) as budget, bill.open("ab", buffering=0) as file:
        asyncio.run(spending(budget, file))


@pytest.mark.slow
def test_processes_that_start_together_share_one_limit(one_dollar, tmp_path):
    bill = tmp_path / "bill"
    processes = [
        PROCESSES.Process(target=spend_in_a_process, args=(one_dollar, bill, killed_after))
        for killed_after in (1, None, None, None)
    ]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes[1:]] == [0, 0, 0]
    assert 97 <= bill.stat().st_size <= 100


def test_a_database_that_cannot_be_used_is_named_and_allows_nothing(tmp_path):
    path = tmp_path / "state.db"
    budget = Budget(shared=SharedLimit(1.0, sqlite_url(path)))
    path.write_text("This is no database, whatever its name says.")
    for _ in range(2):
        with pytest.raises(UserError, match="spending limit cannot be used"):
            budget.try_reserve(0.1)


def test_a_stuck_database_fails_the_request_and_leaves_the_event_loop_running(tmp_path):
    path = tmp_path / "state.db"
    budget = Budget(shared=SharedLimit(1.0, sqlite_url(path), timeout=0.3))
    assert path.stat().st_mode & 0o077 == 0

    async def reserving():
        waiting, turns = asyncio.create_task(budget.reserve(0.1)), 0
        while not waiting.done():
            await asyncio.sleep(0.001)
            turns += 1
        with pytest.raises(UserError, match="spending limit cannot be used"):
            await waiting
        return turns

    with closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN EXCLUSIVE")
        assert asyncio.run(reserving()) > 2


@pytest.mark.parametrize(
    ("url", "message"),
    [("postgresql+pg8000://u:hunter2@127.0.0.1/db", "pip install"), ("u:hunter2@host", "not the URL")],
)
def test_a_missing_driver_or_a_bad_url_is_named_without_the_password(url, message):
    with pytest.raises(UserError, match=message) as raised:
        Budget(shared=SharedLimit(1.0, url))
    assert "hunter2" not in str(raised.value)


def test_under_a_window_one_dear_reply_locks_nobody_out_and_wrong_prices_still_count(clock):
    budget = Budget(shared=SharedLimit(20.0, IN_MEMORY, window=HOUR), clock=clock)

    async def billed(cost, worst_cost=0.1, expected=0.01):
        reservation = await budget.reserve(worst_cost)
        budget.learn(cost, worst_cost, expected)
        budget.settle(reservation, cost)

    async def traffic():
        await billed(11.0, 0.001, 0.001)
        for _ in range(25):
            await billed(0.01)
        assert budget.try_reserve(0.1).amount == pytest.approx(0.1, rel=0.01)

    asyncio.run(traffic())
    budget = Budget(shared=SharedLimit(1.0, IN_MEMORY, window=HOUR), clock=clock)

    async def at_ten_times_the_prices():
        with pytest.raises(LimitReached):
            for _ in range(9):
                await billed(0.3, 0.03, 0.03)

    asyncio.run(at_ten_times_the_prices())
    assert budget.committed() == pytest.approx(0.9)
