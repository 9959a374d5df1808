"""A server's request goes on from the generators of its start-up."""

import asyncio
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import seedprobe_agent
from seedprobe_agent.loaded import Loaded


@pytest.fixture
def serve(new_trial):
    """Records a start-up, and then a request that is given what the start-up returned."""

    def serve(start, respond, **plan):
        start_up, request = (new_trial(server="socket", requests=it, **plan) for it in (0, 1))
        session = seedprobe_agent.begin(seedprobe_agent.Plan.read(str(start_up.plan)))
        try:
            started = start()
            loaded = Loaded(session)
        finally:
            session.end()
        session = seedprobe_agent.begin(seedprobe_agent.Plan.read(str(request.plan)), loaded)
        try:
            respond(started)
        finally:
            session.end()
        return start_up, request

    return serve


def directly(action):
    action()


def in_a_thread(action):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(action).result()


def in_a_task(action):
    async def task():
        action()

    asyncio.run(task())


@pytest.mark.parametrize("run", [directly, in_a_thread, in_a_task])
def test_an_older_generator_is_shared_where_requests_may_overlap(serve, run):
    def draw(older):
        random.seed(1)
        random.random()
        older.random()
        np.random.default_rng(1).random()

    def start():
        run(lambda: np.random.seed(1))
        return np.random.default_rng(1)

    start_up, request = serve(start, lambda older: run(lambda: draw(older)))
    is_shared = run is not directly
    assert ["shared" in it["stream"] for it in request.draws()] == [is_shared, is_shared, False]
    assert not any("shared" in it for it in start_up.events("stream"))


@pytest.mark.parametrize("only_while_loading", [False, True])
def test_the_wildcard_covers_an_unseeded_generator_of_the_start_up(serve, only_while_loading):
    def start():
        random.random()
        return np.random.default_rng(), np.random.default_rng(1)

    values = {"from": "key", "salt": 1, "pick": "any"}
    unseeded = {"values": values, "only_while_loading": only_while_loading}
    start_up, request = serve(start, lambda both: [it.random() for it in both], unseeded=unseeded)
    assert [it["altered"] for it in start_up.draws()] == [True]
    assert [it["altered"] for it in request.draws()] == [not only_while_loading, False]
