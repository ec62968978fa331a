"""A copy of the store only ever gets better."""

import json

import pytest

from modelyard.errors import Conflict
from modelyard.services.upkeep import outbox
from modelyard.services.upkeep.backup import copy_store
from modelyard.services.upkeep.check import check
from modelyard.services.upkeep.gc import collect
from modelyard.settings import Settings
from modelyard.store.manifests import VOID
from tests.support.admin import admin
from tests.support.corpus import model_bytes
from tests.support.registry import M, running

MLP = model_bytes("mlp")
MANIFEST = "versions/team/net/0000000001.json"


@pytest.fixture
def copy(registry, tmp_path):
    """Brings the copy up to date. It has one version to begin with."""

    def update(quick=False, purge=False):
        outbox.flush(registry.ctx)
        return copy_store(registry.ctx, str(update.folder), quick=quick, purge=purge)

    registry.publish(MLP)
    update.folder = tmp_path / "backup/store"
    update()
    return update


@pytest.mark.parametrize("spoilt", [b"", VOID, b'{"format":1}'])
def test_a_spoilt_manifest_does_not_replace_a_good_one(registry, copy, spoilt):
    good = (copy.folder / MANIFEST).read_bytes()
    registry.ctx.store.put(MANIFEST, [spoilt])
    assert MANIFEST in copy().problems[0]
    assert (copy.folder / MANIFEST).read_bytes() == good


def test_rot_in_the_copy_is_mended_and_rot_in_the_store_is_not_copied(registry, copy):
    (chunk,) = registry.keys("chunks/")
    keys = chunk, MANIFEST, registry.keys("journal/")[0]
    good = [(copy.folder / key).read_bytes() for key in keys]
    for key, data in zip(keys, good, strict=True):
        (copy.folder / key).write_bytes(data[:40] + bytes([data[40] ^ 1]) + data[41:])
    assert (copy(quick=True).objects, copy().objects, copy().objects) == (2, 1, 0)
    registry.flip_byte(chunk)
    copy()
    assert [(copy.folder / key).read_bytes() for key in keys] == good


@pytest.mark.parametrize("with_catalog", [False, True])
def test_a_mistaken_purge_can_be_undone_from_the_copy(
    registry, copy, monkeypatch, tmp_path, with_catalog
):
    registry.call("DELETE", M)
    copy()
    registry.call("POST", f"{M}/versions/1/purge")
    collect(registry.ctx)
    assert copy().kept_versions == ["team/net@1"]
    admin("backup", tmp_path / "catalog.gz")
    for name in ("DATABASE_URL", "STORAGE_URL"):
        monkeypatch.delenv(f"MODELYARD_{name}", raising=False)
    monkeypatch.setenv("MODELYARD_DATA_DIR", str(copy.folder.parent))
    admin(*(("restore", tmp_path / "catalog.gz") if with_catalog else ("rebuild",)))
    with running(Settings()) as recovered:
        collect(recovered.ctx)
        recovered.call("POST", f"{M}/versions/1/restore")
        assert recovered.get(f"{M}/versions/1/content").content == MLP


def test_a_purge_reaches_the_copy_when_asked(registry, copy):
    registry.call("DELETE", M)
    registry.call("POST", f"{M}/versions/1/purge")
    assert copy(purge=True).kept_versions == []
    assert (copy.folder / MANIFEST).read_bytes() == VOID


def test_a_version_that_was_deleted_and_purged_between_copies_is_in_the_trash_there(registry, copy):
    registry.call("DELETE", M)
    registry.call("POST", f"{M}/versions/1/purge")
    copy()
    assert (
        json.loads((copy.folder / MANIFEST).with_suffix(".1.json").read_bytes())["state"]
        == "trashed"
    )


def test_a_repaired_store_is_copied_as_before(registry, copy):
    for key in (MANIFEST, registry.keys("journal/")[0]):
        registry.flip_byte(key, 30)
    assert len(check(registry.ctx, repair=True).repaired) == 2
    assert copy().problems == []


def test_a_copy_that_lacks_a_chunk_says_so(registry, copy):
    registry.publish(model_bytes("lenet"))
    for key in registry.keys("chunks/"):
        registry.ctx.store.delete(key)
    assert {each.partition(" is not whole")[0] for each in copy().problems} == {"team/net@2"}


def test_a_copy_that_was_run_as_a_registry_is_not_added_to(registry, copy):
    alone = {"MODELYARD_DATA_DIR": str(copy.folder.parent)}
    admin("rebuild", environment=alone)
    before = sorted(copy.folder.rglob("*.json"))
    for alias in ("prod", "canary"):
        registry.move(1, alias)
        outbox.flush(registry.ctx)
    with pytest.raises(Conflict, match="changes of its own"):
        copy()
    assert sorted(copy.folder.rglob("*.json")) == before
