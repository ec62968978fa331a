"""Data folders as earlier releases wrote them. Never change these fixtures; add new ones."""

import hashlib
import json
import subprocess
from contextlib import closing

import pytest

from modelyard.runtime.context import Context
from modelyard.services.upkeep import check, rebuild, startup
from tests.support.corpus import FIXTURES, model_bytes
from tests.support.registry import M, problem, running


@pytest.fixture(params=sorted(FIXTURES.glob("stored/*.tar.xz")), ids=lambda path: path.name)
def pushed(request, local_settings):
    """Unpacks the folder, and gives the SHA-256 of each file as it was before its push."""
    local_settings.data_dir.mkdir()
    subprocess.run(["tar", "-xf", request.param], cwd=local_settings.data_dir, check=True)
    return json.loads(request.param.with_suffix("").with_suffix(".json").read_text())


@pytest.fixture
def settings(local_settings):
    # With collection on, the fixture's trash would be purged for its age.
    return local_settings.model_copy(update={"gc_minutes": 0})


def check_versions(registry, pushed):
    if registry.keys("bases/"):
        for number, digest in json.loads(
            (FIXTURES / "stored/format-2-packed.json").read_text()
        ).items():
            content = registry.get(f"/models/team/packed/versions/{number}/content").content
            assert hashlib.sha256(content).hexdigest() == digest
    assert "trash" in problem(registry.get(f"{M}/versions/3"), 404)
    assert "purged" in problem(registry.get(f"{M}/versions/4"), 404)
    registry.call("POST", f"{M}/versions/3/restore")
    for number, files in pushed.items():
        assert {f["path"] for f in registry.read(f"{M}/versions/{number}")["files"]} == set(files)
        for path, digest in files.items():
            content = registry.get(f"{M}/versions/{number}/files/{path}").content
            assert hashlib.sha256(content).hexdigest() == digest
    (first,) = registry.items("/versions", tag="data=v1", layer_type="Linear")
    assert (first["label"], first["parameter_count"]) == ("1.0", 131 * 130 + 131 * 2)
    assert registry.items(f"{M}/versions/2/parents") == [{"model": "team/net", "number": 1}]
    assert check.check(registry.ctx, deep=True, repair=False).problems == []
    assert registry.publish(model_bytes("mlp"))["number"] == 5


def test_the_folder_opens_whole(pushed, settings):
    with running(settings) as registry:
        check_versions(registry, pushed)
        assert [move["version"] for move in registry.items(f"{M}/history")] == [2, 1]
        assert registry.items("/namespaces/team/members") == [
            {"user": "reviewer", "role": "reader"}
        ]
        problem(registry.move(3), 409, "gate_failed")


def test_its_store_alone_is_enough(pushed, settings):
    (settings.data_dir / "catalog.db").unlink()
    with closing(Context(settings)) as ctx:
        startup.prepare(ctx)
        has_journal = (settings.data_dir / "store/journal").exists()
        losses = rebuild.rebuild(ctx).problems
        assert ["no journal, so aliases" in each for each in losses] == [True] * (not has_journal)
    with running(settings) as registry:
        check_versions(registry, pushed)


def test_an_upgrade_puts_the_earlier_history_in_the_journal(pushed, settings):
    paths = [f"{M}/history", f"{M}/gates", "/namespaces/team/members", "/versions"]
    with running(settings) as registry:
        before = [registry.items(path) for path in paths]
        moves = [(m["alias"], m["version"]) for m in registry.items(f"{M}/history")]
        usage = registry.read("/namespaces/team/usage")
        assert usage["logical_bytes"] == sum(v["size"] for v in registry.items("/versions"))
    for file in settings.data_dir.glob("catalog.db*"):
        file.unlink()
    with closing(Context(settings)) as ctx:
        startup.prepare(ctx)
        assert rebuild.rebuild(ctx).problems == []
    with running(settings) as registry:
        assert [len(registry.items(path)) for path in paths] == list(map(len, before))
        assert [(m["alias"], m["version"]) for m in registry.items(f"{M}/history")] == moves
        problem(registry.move(1, moves[0][0], expected=1), 409, "conflict")
