"""Reading with the real huggingface_hub."""

import random
from pathlib import Path

import pytest

from tests.support.hub import Hub
from tests.support.registry import M
from tests.support.wire import Relay

NAME = "sub dir/100% 猫?.dat"
DOWNLOAD = f"h.hf_hub_download('team/net', {NAME!r}, revision={{!r}})".format
# Moves prod to version 2 just before the client's nth GET of the file.
MOVE_BEFORE_GET = """h.get_session().event_hooks['request'].append(
    lambda request, gets=[]: request.method == 'GET' and '/resolve/' in request.url.path
    and not gets.append(1) and len(gets) == {nth}
    and h.get_session().put({url!r}, json=dict(version=2), headers=h.utils.build_hf_headers()))"""


class BreaksOnce(Relay):
    def _pump(self, source, sink, direction):
        super()._pump(source, sink, direction)
        if self.limit and self.moved["down"] > self.limit:
            self.limit = None


def two_versions(registry, size):
    first, second = (random.Random(seed).randbytes(size) for seed in (1, 2))
    registry.publish({NAME: first}, format="opaque", alias="prod")
    registry.publish({NAME: second}, format="opaque")
    return first, second


@pytest.fixture
def hub(local, tmp_path):
    with Hub(local.url, tmp_path) as started:
        yield started


def test_an_alias_that_moves_between_head_and_get_does_not_poison_the_cache(local, hub):
    first, second = two_versions(local, 1000)
    hub(MOVE_BEFORE_GET.format(nth=1, url=f"{local.url}/api/v1{M}/aliases/prod"))
    assert Path(hub(DOWNLOAD("prod"))).read_bytes() == first
    assert Path(hub(DOWNLOAD("1"))).read_bytes() == first
    assert Path(hub(DOWNLOAD("prod"))).read_bytes() == second


def test_a_resumed_download_stays_with_its_version(local, tmp_path):
    first, _ = two_versions(local, 20 << 20)  # The client writes in pieces of 10 MiB.
    with BreaksOnce(local.url) as relay, Hub(relay.url, tmp_path) as hub:
        relay.reset(limit=15 << 20)
        hub(MOVE_BEFORE_GET.format(nth=2, url=f"{local.url}/api/v1{M}/aliases/prod"))
        assert Path(hub(DOWNLOAD("prod"))).read_bytes() == first
    assert local.read(f"{M}/versions/prod")["number"] == 2
