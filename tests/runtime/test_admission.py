import asyncio
import random
from contextlib import AsyncExitStack

import pytest

from modelyard.errors import TooManyRequests
from modelyard.runtime.admission import WAITING_PLACES, Budget


def budget(patience=30):
    return Budget(100, patience, most=0.9, least=0.01)


class Jobs:
    """Claims that begin and end when the test says so."""

    def __init__(self):
        self.budget, self.running, self._tasks = budget(), {}, {}

    async def begin(self, name, size):
        """The name's first letter is the user."""

        async def hold():
            async with self.budget.claim(name[0], size) as claim:
                self.running[name] = claim
                try:
                    await asyncio.Event().wait()
                finally:
                    del self.running[name]

        self._tasks[name] = asyncio.create_task(hold())
        await self.settle()

    async def end(self, name):
        self._tasks.pop(name).cancel()
        await self.settle()

    async def settle(self):
        for _ in range(10):
            await asyncio.sleep(0)


def with_jobs(test):
    return lambda: asyncio.run(test(Jobs()))


@with_jobs
async def test_one_user_takes_half_and_leaves_the_rest(jobs):
    for number in range(10):
        await jobs.begin(f"a{number}", 10)
    assert jobs.budget.held == 50
    await jobs.begin("b", 10)
    assert "b" in jobs.running
    assert jobs.running["a0"].is_wanted
    assert not jobs.running["b"].is_wanted


@with_jobs
async def test_users_take_turns(jobs):
    for name in ("a1", "a2", "a3", "b1", "b2", "b3", "c1"):
        await jobs.begin(name, 1000)
    order = []
    for _ in range(7):
        (name,) = jobs.running
        order.append(name)
        await jobs.end(name)
    assert order == ["a1", "b1", "a2", "c1", "b2", "a3", "b3"]


@with_jobs
async def test_small_claims_pass_a_large_one_but_do_not_starve_it(jobs):
    for name, size in (("a", 30), ("b", 90), ("c", 10), ("d", 10)):
        await jobs.begin(name, size)
    assert set(jobs.running) == {"a", "c"}
    await jobs.end("a")
    assert set(jobs.running) == {"b", "c"}
    jobs.running["b"].shrink(20)
    await jobs.settle()
    assert set(jobs.running) == {"b", "c", "d"}


@with_jobs
async def test_the_sum_is_never_passed_and_every_claim_gets_its_turn(jobs):
    chance, unfinished = random.Random(0), set()
    for number in range(600):
        if chance.random() < 0.55 or not unfinished:
            unfinished.add(name := f"{chance.choice('abcd')}{number}")
            await jobs.begin(name, chance.choice([1, 5, 30, 200]))
        else:
            unfinished.remove(name := chance.choice(sorted(unfinished)))
            await jobs.end(name)
        assert sum(claim.size for claim in jobs.running.values()) == jobs.budget.held <= 100
    for _ in unfinished:
        await jobs.end(next(iter(jobs.running)))
    assert jobs.budget.held == jobs.budget.waiting == 0


@with_jobs
async def test_one_user_cannot_fill_the_queue(jobs):
    await jobs.begin("a", 90)
    for number in range(WAITING_PLACES // 2):
        await jobs.begin(f"a{number}", 90)
    with pytest.raises(TooManyRequests):
        await AsyncExitStack().enter_async_context(jobs.budget.claim("a", 90))
    await jobs.begin("b", 90)
    await jobs.end("a")
    assert set(jobs.running) == {"b"}


def test_a_claim_that_waits_too_long_is_refused():
    shared = budget(patience=0.01)

    async def crowd():
        async with shared.claim("a", 90):
            with pytest.raises(TooManyRequests), shared.claim("b", 90):
                pass
            with pytest.raises(TooManyRequests):
                async with shared.claim("b", 90):
                    pass

    asyncio.run(crowd())
    assert shared.held == shared.waiting == 0


def test_a_claim_inside_another_is_part_of_it():
    shared = budget(patience=0.01)
    with shared.claim("a", 90):
        with shared.claim("a", 90) as inner:
            inner.shrink(1)
        assert shared.held == 90
    assert shared.held == 0
