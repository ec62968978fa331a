import pytest

from modelyard.catalog import store_link
from modelyard.services.upkeep import outbox, scrub
from tests.support.messages import distinct_model
from tests.support.programs import Server, wait_until
from tests.support.registry import Api, running


@pytest.fixture
def quiet(settings):
    """A registry whose scrubbing the test drives."""
    with running(settings.model_copy(update={"scrub_rate": 0})) as registry:
        yield registry


def take_turn(registry, rate):
    with registry.ctx.db.write() as tx:
        store_link.update(tx, scrub_at=None)
    registry.ctx.settings.scrub_rate = rate
    scrub.scrub(registry.ctx)
    with registry.ctx.db.read() as db:
        return store_link.get(db)


def found(registry):
    return [event["data"] for event in registry.items("/events", type="damage.found")]


def test_rot_of_each_kind_gives_one_event(quiet):
    for seed in range(2):
        quiet.publish(distinct_model(seed))
    outbox.flush(quiet.ctx)
    take_turn(quiet, 1 << 30)
    assert found(quiet) == []
    for prefix in ("chunks/", "versions/", "journal/"):
        quiet.flip_byte(quiet.keys(prefix)[0], 30)
    assert take_turn(quiet, 1 << 30).scrub_position is None
    assert [each["kind"] for each in found(quiet)] == ["journal", "manifest", "chunk"]
    assert found(quiet)[1]["versions"] == ["team/net@1"]


def test_a_turn_reads_no_more_than_the_rate_allows(quiet, monkeypatch):
    for seed in range(5):
        quiet.publish(distinct_model(seed))
    read, get = [], quiet.ctx.store.get
    monkeypatch.setattr(quiet.ctx.store, "get", lambda key: read.append(key) or get(key))
    for turn in range(1, 3):
        take_turn(quiet, 50_000)  # Two small objects in ten seconds.
        assert len({key for key in read if key.startswith("chunks/")}) == 2 * turn
    scrub.scrub(quiet.ctx)  # Not due yet.
    assert len([key for key in read if key.startswith("chunks/")]) == 4


def test_a_server_finds_rot_by_itself_and_counts_it(local_settings):
    with running(local_settings.model_copy(update={"scrub_rate": 0})) as registry:
        registry.publish(distinct_model(0))
        registry.flip_byte(registry.keys("chunks/")[0])
    with (
        Server({"MODELYARD_DATA_DIR": str(local_settings.data_dir)}) as server,
        Api(server.url) as api,
    ):
        assert wait_until(lambda: found(api))[0]["versions"] == ["team/net@1"]
        assert (
            'modelyard_damage_found_total{kind="chunk"} 1.0'
            in api.get(f"{server.url}/metrics").text
        )
