import json
from datetime import timedelta

import pytest

from modelyard.catalog import tables
from modelyard.domain import clock
from modelyard.errors import Unavailable
from modelyard.services.upkeep.gc import collect
from tests.support.corpus import model_bytes
from tests.support.messages import distinct_model
from tests.support.registry import M, problem

MLP, LENET = model_bytes("mlp"), model_bytes("lenet")


def numbers(registry):
    return [version["number"] for version in registry.items(f"{M}/versions")]


def test_the_trash_is_not_served_and_gives_versions_back(registry):
    registry.publish(MLP, alias="prod")
    registry.publish(LENET, label="two")
    for path in (f"{M}/versions/1", M):
        assert "prod (1)" in problem(registry.delete(path), 409)
    registry.call("DELETE", f"{M}/versions/two")
    for path in ("", "/content", "/archive.tar", "/layers", "/tensors/fc1.bias"):
        assert "in the trash" in problem(registry.get(f"{M}/versions/2{path}"), 404)
    problem(registry.move(2), 404)
    assert (registry.read(M)["latest"], len(registry.items("/versions"))) == (1, 1)
    assert [each["number"] for each in registry.items("/trash")] == [2]
    usage = registry.read("/namespaces/team/usage")
    assert list(usage.values()) == [1, len(MLP), len(LENET), *[len(MLP) + len(LENET)] * 2]

    assert collect(registry.ctx).objects == 0
    registry.call("POST", f"{M}/versions/two/restore")
    assert registry.get(f"{M}/versions/latest/content").content == LENET


def test_a_model_comes_back_as_it_was_deleted(registry):
    for seed in range(3):
        registry.publish(distinct_model(seed))
    registry.call("DELETE", f"{M}/versions/2")
    registry.call("DELETE", M)
    assert registry.items("/models") == []
    registry.call("POST", f"{M}/restore")
    assert numbers(registry) == [3, 1]


def test_a_purge_frees_the_bytes_but_never_the_number_or_label(registry):
    registry.publish(MLP, label="one", description="private words")
    registry.call("DELETE", M)
    registry.ctx.settings.trash_days = 0
    trial = collect(registry.ctx, dry_run=True)
    assert registry.stored_bytes() == trial.bytes == len(MLP)
    assert collect(registry.ctx) == trial
    assert registry.keys("chunks/") == []
    assert not any(b"private" in registry.ctx.store.get(key) for key in registry.keys("versions/"))
    assert "was purged" in problem(registry.post(f"{M}/versions/1/restore"), 404)
    problem(registry.push(MLP, label="one"), 409)
    assert registry.publish(MLP)["number"] == 2


def test_a_purge_needs_no_store_and_its_chunks_stay_until_the_store_knows(registry):
    def fail(*_):
        raise Unavailable("an outage")

    registry.publish(MLP)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(registry.ctx.store, "create", fail)
        registry.call("DELETE", M)
        registry.call("POST", f"{M}/versions/1/purge")
        with pytest.raises(Unavailable):
            collect(registry.ctx)
    assert registry.stored_bytes() == len(MLP)
    collect(registry.ctx)
    assert (
        json.loads(registry.ctx.store.get("versions/team/net/0000000001.2.json"))["state"]
        == "purged"
    )
    assert registry.keys("chunks/") == []


def test_retention_spares_what_is_named_or_needed_for_a_rollback(registry):
    for seed in range(7):
        registry.publish(distinct_model(seed), **({"label": "kept"} if seed == 0 else {}))
    for number in (2, 3, 4):
        registry.move(number)
    trial = registry.put(
        "/namespaces/team/retention", json={"keep_last": 2}, params={"dry_run": True}
    )
    assert trial.json()["versions"] == ["team/net@2", "team/net@5"]
    assert collect(registry.ctx).expired_versions == []

    registry.call("PUT", "/namespaces/team/retention", keep_last=2)
    assert registry.call("PUT", f"{M}/retention", keep_days=1)["versions"] == []
    assert collect(registry.ctx).expired_versions == []
    with registry.ctx.db.write() as tx:
        tx.execute(tables.versions.update().values(created_at=clock.now() - timedelta(days=2)))
    collect(registry.ctx)
    assert numbers(registry) == [7, 4, 3, 1]

    registry.call("POST", f"{M}/versions/5/restore")
    assert collect(registry.ctx).expired_versions == []


def test_a_quota_counts_stored_bytes(registry):
    registry.call("PUT", "/namespaces/team", quota=len(MLP) + 10)
    registry.publish(MLP)
    registry.publish(MLP, "/models/team/twin")
    problem(registry.push(LENET), 507, "quota_exceeded")
    assert registry.stored_bytes() == len(MLP)
    problem(registry.user("lead", "maintainer").put("/namespaces/team", json={"quota": None}), 403)


def test_retention_spares_a_rollback_that_goes_past_a_removal(local):
    for seed in range(2):
        local.publish(distinct_model(seed), alias="prod")
    local.call("DELETE", f"{M}/aliases/prod")
    local.move(2)
    local.call("PUT", "/namespaces/team/retention", keep_last=1)
    collect(local.ctx)
    assert local.post(f"{M}/aliases/prod/rollback", json={}).json()["version"] == 1
