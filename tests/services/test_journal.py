"""What a team cannot redo comes back from the store."""

import shutil
import sqlite3
import time
from contextlib import closing

import pytest

from modelyard.catalog import journal
from modelyard.errors import Unavailable
from modelyard.services.upkeep import consistency, outbox, rebuild
from modelyard.services.upkeep.check import check
from modelyard.services.upkeep.gc import collect
from modelyard.settings import Settings
from tests.support.admin import admin
from tests.support.messages import distinct_model
from tests.support.programs import wait_until
from tests.support.registry import M, problem, running

PROD = f"{M}/aliases/prod"
LISTS = (
    *("/versions", "/models", "/trash", "/issuers", f"{M}/history", f"{M}/versions/2/approvals"),
    *(f"/namespaces/team/{part}" for part in ("gates", "retention", "members", "trust-rules")),
)


def state(registry):
    lists = {path: registry.items(path) for path in LISTS}
    for model in lists["/models"]:
        del model["created_at"], model["updated_at"]
    events = [event | {"id": 0} for event in registry.items("/events", namespace="team")]
    users = [user for user in registry.items("/users") if user["name"] != "admin"]
    return lists, events, users, registry.read("/namespaces/team")


def work(registry):
    for seed in range(4):
        registry.publish(distinct_model(seed), alias="prod", metric=f"f1=0.{seed}")
    registry.call("POST", f"{PROD}/rollback", reason="slow")
    registry.move(1, "canary")
    registry.call("DELETE", f"{M}/aliases/canary")
    registry.call("PATCH", f"{M}/versions/2", description="édité", tags={"checked": "yes"})
    registry.call("PATCH", M, description="About it", tags={"owner": "vision"})
    registry.user("reviewer", "writer").call("POST", f"{M}/versions/2/approvals", comment="fine")
    registry.user("leaver", "maintainer")
    registry.call("DELETE", "/users/leaver")
    registry.call("PUT", "/namespaces/team", open=True, quota=10**9)
    registry.call("PUT", f"{M}/gates/prod", finite=True)
    registry.call("PUT", "/namespaces/team/retention", keep_last=9)
    registry.call("PUT", "/issuers/ci", url="https://issuer.example.com")
    claims = {"repository": "acme/net"}
    registry.call("PUT", "/namespaces/team/trust-rules/main", issuer="ci", claims=claims)
    registry.call("DELETE", f"{M}/versions/4")


def test_the_store_alone_brings_back_aliases_edits_rules_and_people(lose_catalog, monkeypatch):
    monkeypatch.setattr(journal, "SEGMENT_EVENTS", 3)
    with running(Settings()) as registry:
        work(registry)
        before = state(registry)
    lose_catalog()
    assert "reviewer" in admin("rebuild")["lost"][0]
    with running(Settings()) as registry:
        assert state(registry) == before
        assert [v["number"] for v in registry.items("/versions", tag="checked")] == [2]
        assert registry.call("POST", f"{PROD}/rollback")["version"] == 2
        assert admin("check")["problems"] == []


def test_the_store_holds_no_secret(local):
    local.publish(distinct_model(0))
    token = local.call("POST", "/tokens")["token"]
    hook = local.call(
        "POST", "/namespaces/team/webhooks", url="http://127.0.0.1:9/hidden", types=["gate.set"]
    )
    outbox.flush(local.ctx)
    stored = b"".join(map(local.ctx.store.get, local.keys("journal/"))).decode()
    assert "webhook.created" in stored
    with local.ctx.db.read() as db:
        hashes = db.exec_driver_sql("SELECT hash FROM tokens").scalars().all()
    assert [each for each in (token, hook["secret"], "hidden", *hashes) if each in stored] == []


def test_an_old_backup_neither_moves_prod_back_nor_revives_access(lose_catalog, tmp_path):
    with running(Settings()) as registry:
        registry.publish(distinct_model(0), alias="prod")
        registry.call("PUT", "/namespaces/team/retention", keep_last=1)
        registry.user("leaver", "writer"), registry.user("stayer", "writer")
        left, revoked, kept = (
            registry.call("POST", "/tokens", user=user) for user in ("leaver", "stayer", "stayer")
        )
        hook = registry.call(
            "POST", "/namespaces/team/webhooks", url="http://127.0.0.1:9/", types=["gate.set"]
        )
        admin("backup", tmp_path / "backup")
        registry.publish(distinct_model(1), alias="prod")
        registry.publish(distinct_model(2))
        registry.call("DELETE", "/users/leaver")
        registry.call("DELETE", f"/tokens/{revoked['id']}")
        registry.call("DELETE", f"/namespaces/team/webhooks/{hook['id']}")
        history = registry.items(f"{M}/history")
    lose_catalog()
    admin("restore", tmp_path / "backup")
    with running(Settings()) as registry:
        assert registry.items(f"{M}/history") == history
        statuses = [
            registry.with_token(t["token"]).get(M).status_code for t in (left, revoked, kept)
        ]
        assert statuses == [401, 401, 200]
        assert registry.items("/namespaces/team/webhooks") == []
        assert collect(registry.ctx).expired_versions == []
        assert registry.get(f"{M}/versions/prod/content").content == distinct_model(1)


def test_a_database_that_was_set_back_catches_up_at_the_start(local_settings, tmp_path):
    catalog = local_settings.data_dir / "catalog.db"
    with running(local_settings) as registry:
        registry.publish(distinct_model(0), alias="prod")
        token = registry.call("POST", "/tokens")
    shutil.copy(catalog, tmp_path / "old")
    with running(local_settings) as registry:
        registry.publish(distinct_model(1), alias="prod")
        registry.call("DELETE", f"/tokens/{token['id']}")
    shutil.copy(tmp_path / "old", catalog)
    with running(local_settings) as registry:
        assert registry.read(f"{M}/versions/prod")["number"] == 2
        problem(registry.with_token(token["token"]).get(M), 401)
        assert registry.publish(distinct_model(2))["number"] == 3


def test_a_rollback_works_without_the_store_and_reaches_it_later(registry):
    def fail(*_):
        raise Unavailable("an outage")

    for seed in range(2):
        registry.publish(distinct_model(seed), alias="prod")
    with pytest.MonkeyPatch.context() as patch:
        for call in ("get", "create", "size"):
            patch.setattr(registry.ctx.store, call, fail)
        assert registry.call("POST", f"{PROD}/rollback", reason="in the outage")["version"] == 1
        with pytest.raises(Unavailable):
            outbox.flush(registry.ctx)
    read = registry.ctx.store.get
    wait_until(lambda: any(b"in the outage" in read(key) for key in registry.keys("journal/")), 10)


def test_a_rebuild_says_what_a_damaged_segment_took_with_it(lose_catalog):
    with running(Settings()) as registry:
        registry.publish(distinct_model(0), alias="prod")
        outbox.flush(registry.ctx)
        key = registry.keys("journal/")[-1]
        registry.call("PATCH", M, description="later")
        outbox.flush(registry.ctx)
        registry.flip_byte(key, 60)
    lose_catalog()
    problems = admin("rebuild", status=1)["problems"]
    assert f"{key} in the store is damaged, so the changes in it are lost" in problems[0]
    assert "team/net@1 was pushed to prod" in problems[1]
    assert "never had it" in admin("check", "--repair", status=1)["problems"][0]
    with running(Settings()) as registry:
        registry.flip_byte(key, 60)  # As from a copy.
        admin("check", "--repair")
        assert registry.read(M)["aliases"] == {"prod": 1}
        assert len(registry.items("/events", type="version.created")) == 1
        admin("check")


def test_a_repair_writes_a_lost_segment_again(lose_catalog):
    with running(Settings()) as registry:
        work(registry)
        outbox.flush(registry.ctx)
        before, key = state(registry), registry.keys("journal/")[-1]
        registry.ctx.store.delete(key)
        assert admin("check", status=1)["problems"] == [f"{key} in the store is missing"]
        admin("check", "--repair")
    lose_catalog()
    admin("rebuild")
    with running(Settings()) as registry:
        assert state(registry) == before


def copy_database(source, target):
    with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
        old.backup(new)


def test_a_failover_that_loses_changes_is_caught_up_and_later_changes_stand(local, tmp_path):
    for seed in range(3):
        local.publish(distinct_model(seed), alias="prod")
    member = local.user("member", "writer")
    token = local.call("POST", "/tokens", user="member")
    outbox.flush(local.ctx)
    copy_database(local.ctx.db.url.database, tmp_path / "standby")
    local.move(2)
    local.call("DELETE", f"/tokens/{token['id']}")
    outbox.flush(local.ctx)
    with pytest.MonkeyPatch.context() as unnoticed:
        unnoticed.setattr(outbox, "write_journal", lambda _: None)
        unnoticed.setattr(consistency, "verify_journal", lambda *_: None)
        time.sleep(0.6)  # A flush that had begun must not see the standby.
        copy_database(tmp_path / "standby", local.ctx.db.url.database)
        local.move(1).raise_for_status()
        local.call("DELETE", "/namespaces/team/members/member")
    wait_until(lambda: local.with_token(token["token"]).get(M).status_code == 401)
    wait_until(lambda: local.get(M).is_success)
    assert [move["version"] for move in local.items(f"{M}/history")] == [1, 2, 3, 2, 1]
    problem(member.get(M), 404)
    assert check(local.ctx).problems == []


def test_a_catalog_that_is_behind_answers_nothing_until_it_has_caught_up(local_settings, tmp_path):
    def fail(*_):
        raise Unavailable("an outage")

    catalog = local_settings.data_dir / "catalog.db"
    for seed in range(2):
        with running(local_settings) as registry:
            copy_database(catalog, tmp_path / "old")
            registry.publish(distinct_model(seed), alias="prod")
    copy_database(tmp_path / "old", catalog)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rebuild, "_enter", fail)
        with running(local_settings) as registry:
            assert "catching up" in problem(registry.get(f"{M}/versions/prod"), 503)
            problem(registry.get(f"{registry.url}/readyz"), 503)
    with running(local_settings) as registry:
        assert registry.read(f"{M}/versions/prod")["number"] == 2


def test_the_journal_tells_of_a_lost_manifest_and_a_lost_mark(lose_catalog):
    with running(Settings()) as registry:
        for seed in range(3):
            registry.publish(distinct_model(seed))
        registry.call("DELETE", f"{M}/versions/2")
        outbox.flush(registry.ctx)
        for key in ("0000000003.json", "0000000002.1.json"):
            registry.ctx.store.delete(f"versions/team/net/{key}")
    lose_catalog()
    assert "team/net@3 was pushed, but" in admin("rebuild", status=1)["problems"][0]
    with running(Settings()) as registry:
        assert [each["number"] for each in registry.items("/trash")] == [2]
        assert registry.publish(distinct_model(4))["number"] == 4
