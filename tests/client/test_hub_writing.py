"""Writing with the real huggingface_hub."""

import base64
import hashlib
import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import httpx
import numpy as np
import pytest
import safetensors.numpy

from modelyard.api.adapters.huggingface import commits as commit_routes
from modelyard.api.adapters.huggingface import reading, refusals, repositories
from modelyard.catalog import tables
from modelyard.domain import gitignore
from modelyard.services.push import commits, publish
from modelyard.services.upkeep import gc
from tests.conftest import installed
from tests.support import exports
from tests.support.corpus import contents
from tests.support.hub import Hub
from tests.support.programs import Nginx, Server, wait_until
from tests.support.registry import Api, M, problem, running
from tests.support.wire import Relay

SMALL = safetensors.numpy.save(exports.tensors())
CARD = b"---\nlicense: mit\npipeline_tag: fill-mask\nlanguage: [en]\n---\n# Net\n"
CREATE = "h.create_repo('team/net', exist_ok=True)"


def large(seed=0, megabytes=9):
    """More than one part."""
    values = np.random.default_rng(seed).random(megabytes << 18, np.float32)
    return safetensors.numpy.save({"weight": values})


def folder(hub, files):
    place = hub.folder / f"folder-{len(list(hub.folder.iterdir()))}"
    for path, data in files.items():
        (place / path).parent.mkdir(parents=True, exist_ok=True)
        (place / path).write_bytes(data)
    return str(place)


def upload(hub, files, **options):
    """The expression that commits these files."""
    return (
        f"h.upload_folder(repo_id='team/net', folder_path={folder(hub, files)!r}, **{options}).oid"
    )


def files_of(api, ref="latest"):
    version = f"{M}/versions/{ref}"
    paths = [file["path"] for file in api.read(version)["files"]]
    return {path: api.get(f"{version}/files/{path}").content for path in paths}


def numbers(api):
    return [version["number"] for version in api.items(f"{M}/versions")]


def commit(api, *lines, revision="main"):
    body = "\n".join(json.dumps({"key": key, "value": value}) for key, value in lines)
    return api.post(f"{api.url}/api/models/team/net/commit/{revision}", content=body)


def inline(path, data):
    return "file", {"path": path, "content": base64.b64encode(data).decode()}


def announce(api, data):
    blob = {"oid": hashlib.sha256(data).hexdigest(), "size": len(data)}
    body = {"operation": "upload", "objects": [blob]}
    return api.post(f"{api.url}/team/net.git/info/lfs/objects/batch", json=body)


@pytest.fixture
def hub(local, tmp_path):
    local.call("PUT", "/namespaces/team")
    with Hub(local.url, tmp_path) as started:
        started(CREATE)
        yield started


def test_commits_make_versions_each_on_top_of_the_last(registry, tmp_path):
    registry.call("PUT", "/namespaces/team")
    first = {"model.safetensors": large(), "old/a.txt": b"a", "b.txt": b"b", "empty": b""}
    with Relay(registry.url) as relay, Hub(relay.url, tmp_path) as hub:
        hub(CREATE)
        made = hub(upload(hub, first, commit_message="First", commit_description="Why."))
        version = registry.read(f"{M}/versions/1")
        assert (version["id"], version["format"]) == (made, "safetensors")
        assert version["description"] == "First\n\nWhy."
        assert files_of(registry) == first
        assert registry.keys("tmp/") == []
        assert registry.count(tables.uploads) == 0

        relay.reset()
        assert hub(upload(hub, first)) == made
        hub(upload(hub, first | {"b.txt": b"new"}))
        assert relay.moved["up"] < 50_000
        hub("h.delete_folder('old', 'team/net')")
        hub("h.delete_file('empty', 'team/net')")
        copy = "h.CommitOperationCopy('b.txt', 'c.txt', src_revision='1')"
        hub(f"h.create_commit('team/net', [{copy}], commit_message='Copy')")
        assert "EntryNotFound" in hub.error("h.delete_file('empty', 'team/net')")
    assert files_of(registry) == {"model.safetensors": large(), "b.txt": b"new", "c.txt": b"b"}
    assert numbers(registry) == [5, 4, 3, 2, 1]


def test_a_commit_meets_the_checks_of_any_push(local, hub):
    assert "model.safetensors" in hub.error(upload(hub, {"model.safetensors": large()[:-9]}))
    assert "422" in hub.error(upload(hub, {"model.safetensors": b"<html>"}))
    assert local.keys("tmp/") == local.keys("chunks/") == []
    hub(upload(hub, {"model.safetensors": SMALL, "a.txt": b"a"}))
    assert "without a model" in hub.error("h.delete_file('model.safetensors', 'team/net')")
    assert "case-insensitive" in hub.error(upload(hub, {"A.txt": b"b"}))

    local.call("PUT", f"{M}/gates/prod", approvals=1)
    hub("h.create_branch('team/net', branch='prod', exist_ok=True)")
    assert "approval" in hub("warnings[-1]")
    assert "approval" in hub.error(upload(hub, {"b.txt": b"b"}, revision="prod"))
    assert numbers(local) == [1]
    assert local.read(M)["aliases"] == {}


def test_files_that_come_before_the_model_wait_for_it(registry, tmp_path):
    registry.call("PUT", "/namespaces/team")
    vocabulary = b"word\n" * (1 << 20)
    with Hub(registry.url, tmp_path) as hub:
        hub(CREATE)
        assert hub("h.list_repo_files('team/net')") == []
        assert "EntryNotFound" in hub.error("h.ModelCard.load('team/net')")
        hub(f"h.ModelCard({CARD.decode()!r}).push_to_hub('team/net')")
        waiting = hub(upload(hub, {"vocab.txt": vocabulary}))
        assert "is not a version" in hub("warnings[-1]")
        assert hub("h.ModelCard.load('team/net').data.license") == "mit"
        assert hub("h.list_repo_files('team/net')") == ["README.md", "vocab.txt"]

        assert numbers(registry) == []
        problem(registry.get(f"{M}/versions/latest/archive.tar"), 404)
        for api, revision in ((registry.user("sam", "reader"), "main"), (registry, "prod")):
            problem(api.get(f"{api.url}/team/net/resolve/{revision}/vocab.txt"), 404)

        gc.collect(registry.ctx)
        hub(upload(hub, {"model.safetensors": SMALL}, parent_commit=waiting))
    found = files_of(registry, 1)
    assert b"license: mit" in found.pop("README.md")
    assert found == {"vocab.txt": vocabulary, "model.safetensors": SMALL}
    assert registry.count(tables.uploads) == 0


def test_collection_takes_what_never_became_a_version(local, hub, monkeypatch):
    monkeypatch.setattr(commits, "WAITING_TIME", timedelta(0))
    hub(upload(hub, {"README.md": CARD}))
    monkeypatch.setattr(local.ctx.settings, "upload_hours", 1 / 3600)
    target = announce(local, b"abandoned").json()["objects"][0]["actions"]["upload"]["header"]["1"]
    assert httpx.put(target, content=b"abandoned").status_code == 200
    assert len(local.keys("tmp/")) == len(local.keys("chunks/")) == 1

    wait_until(lambda: gc.collect(local.ctx) and not local.keys("tmp/"))
    assert local.keys("chunks/") == []
    assert local.count(tables.lfs_objects) == local.count(tables.waiting_files) == 0
    assert httpx.put(target, content=b"abandoned").status_code == 404


def test_waiting_files_are_not_served_damaged_and_go_with_their_model(local, hub):
    hub(upload(hub, {"a.txt": b"aaaa", "b.txt": b"bbbb"}))
    with local.ctx.db.write() as tx:
        first = tx.execute(tables.waiting_files.select().filter_by(path="a.txt")).one()
        tx.execute(tables.waiting_files.update().values(extents=first.extents))
    with pytest.raises(httpx.RemoteProtocolError):
        local.get(f"{local.url}/team/net/resolve/main/b.txt")
    local.call("DELETE", M)
    hub(CREATE)
    assert hub("h.list_repo_files('team/net')") == []


def test_no_route_opens_a_model_to_an_outsider(local):
    local.publish({"model.safetensors": SMALL}, alias="dev")
    outsider, nobody = local.user("outsider"), local.with_token(None)
    values = {"namespace": "team", "name": "net", "revision": "dev", "branch": "dev"}
    body = {"files": [], "operation": "upload", "objects": []}
    tried = 0
    parts = (reading, repositories, commit_routes, refusals)
    for route in (r for part in parts for r in part.router.routes):
        if "{name}" in route.path and route.name not in ("hub_commit_page", "hub_xet_token"):
            known = values | {"path": "model.safetensors", "folder": "", "rest": "other"}
            method, url = min(route.methods), local.url + route.path_format.format(**known)
            sent = {"data": {"paths": "a"}} if route.name == "hub_paths" else {"json": body}
            assert nobody.request(method, url, **sent).status_code == 401, url
            refused = 422 if route.name == "hub_unsupported" else 404
            assert outsider.request(method, url, **sent).status_code == refused, url
            tried += 1
    assert tried > 15


def test_quotas_count_a_file_once_and_before_it_is_sent(local, hub):
    local.call("PUT", "/namespaces/team", quota=12 << 20)
    hub(upload(hub, {"model.safetensors": large(1)}))
    assert "quota" in hub.error(upload(hub, {"model.safetensors": large(2)}))
    assert local.keys("tmp/") == []
    assert announce(local, bytes(2 << 20)).status_code == 200
    problem(announce(local, b"x" * (2 << 20)), 507, "quota_exceeded")


def test_parts_leave_the_reserve_of_disk_alone(local, monkeypatch):
    local.publish({"model.safetensors": SMALL})
    data = large()
    parts = announce(local, data).json()["objects"][0]["actions"]["upload"]["header"]
    size = int(parts["chunk_size"])
    httpx.put(parts["1"], content=data[:size]).raise_for_status()
    monkeypatch.setattr(local.ctx.settings, "disk_reserve", 1 << 60)
    problem(httpx.put(parts["2"], content=data[size:]), 507, "storage_full")
    assert local.keys("tmp/") == []
    problem(announce(local, data), 507, "storage_full")


def test_a_branch_is_an_alias(local, hub):
    hub("h.create_branch('team/net', branch='dev')")
    first = hub(upload(hub, {"model.safetensors": SMALL}, revision="dev"))
    hub(upload(hub, {"main.txt": b"m"}))
    hub(upload(hub, {"dev.txt": b"d"}, revision="dev"))
    assert files_of(local, "dev").keys() == {"model.safetensors", "dev.txt"}
    hub(f"h.create_branch('team/net', branch='old', revision={first!r})")
    assert "409" in hub.error("h.create_branch('team/net', branch='old')")
    hub("h.delete_branch('team/net', branch='dev')")
    assert local.read(M)["aliases"] == {"old": 1}
    assert "412" in hub.error(upload(hub, {"late.txt": b"l"}, parent_commit=first))
    assert "number or id" in hub.error(upload(hub, {"late.txt": b"l"}, revision="1"))


def test_a_commit_to_a_branch_leaves_main_alone(registry, tmp_path):
    registry.publish({"model.safetensors": SMALL, "a.txt": b"main"})
    with Hub(registry.url, tmp_path) as hub:
        main = hub("h.model_info('team/net').sha")
        trial = {"a.txt": b"trial", "trial.txt": b"t"}
        hub(upload(hub, trial, revision="trial"))
        assert hub("h.model_info('team/net').sha") == main
        assert hub("h.list_repo_refs('team/net').branches[0].target_commit") == main
        assert hub("open(h.hf_hub_download('team/net', 'a.txt')).read()") == "main"
        hub("h.create_branch('team/net', branch='other')")
        assert registry.read(M)["aliases"] == {"trial": 2, "other": 1}

        merged = hub(upload(hub, trial))
        assert hub("h.model_info('team/net').sha") == merged != main
        hub(upload(hub, {"late.txt": b"l"}, revision="trial"))
        hub(upload(hub, {"b.txt": b"b"}))
        assert files_of(registry).keys() == {"model.safetensors", "b.txt", *trial}


def test_what_the_hub_alone_has_is_refused_by_name(hub):
    for call, words in {
        "h.dataset_info('team/rows')": "no datasets",
        "list(h.list_spaces())": "no spaces",
        "list(h.get_repo_discussions('team/net'))": "no pull requests",
        "h.super_squash_history('team/net')": "does not support",
        "h.model_info('gpt2')": "no public models",
        "h.hf_hub_download('gpt2', 'config.json')": "no public models",
    }.items():
        assert words in hub.error(call)


def test_a_commit_that_repeats_an_old_one_does_not_pass_for_done(local):
    local.publish({"model.safetensors": SMALL})
    for text in (b"first", b"second"):
        commit(local, inline("a.txt", text), revision="dev").raise_for_status()
    assert "team/net@2" in problem(commit(local, inline("a.txt", b"first"), revision="dev"), 409)


def test_a_commit_keeps_how_the_files_are_read_and_not_what_was_measured(local):
    files = {"a.safetensors": SMALL, "model.safetensors": large(megabytes=1), "run.sh": b"#!"}
    said = {"executable": "run.sh", "empty_folder": ["assets", "logs"], "metric": "accuracy=1"}
    first = local.publish(files, primary="a.safetensors", **said)
    commit(local, inline("logs/a.txt", b"a")).raise_for_status()
    second = local.read(f"{M}/versions/2")
    assert second["fingerprint"] == first["fingerprint"]
    assert (second["executables"], second["empty_folders"]) == (["run.sh"], ["assets"])
    assert second["metrics"] == {}
    commit(local, inline("new/model.safetensors", SMALL)).raise_for_status()
    assert local.read(f"{M}/versions/3")["primary"] == "model.safetensors"


def test_two_commits_at_once_on_two_replicas_lose_nothing(registry, settings, monkeypatch):
    registry.publish({"model.safetensors": SMALL})
    real, others = publish.publish, []

    def overtaken(*arguments):
        if not others:
            others.append(None)
            with ThreadPoolExecutor(1) as thread:
                thread.submit(commit, replica, inline("b.txt", b"b")).result().raise_for_status()
        return real(*arguments)

    monkeypatch.setattr(publish, "publish", overtaken)
    with running(settings) as replica:
        commit(registry, inline("a.txt", b"a")).raise_for_status()
    assert files_of(registry, 3).keys() == {"model.safetensors", "a.txt", "b.txt"}


def test_many_commits_at_once_all_arrive(registry):
    registry.call("PUT", "/namespaces/team")
    registry.post(f"{registry.url}/api/repos/create", json={"organization": "team", "name": "net"})
    files = {f"{n}.txt": b"%d" % n for n in range(7)} | {"model.safetensors": SMALL}
    with ThreadPoolExecutor(len(files)) as threads:
        for answer in threads.map(lambda file: commit(registry, inline(*file)), files.items()):
            assert answer.status_code == 200, answer.text
    assert files_of(registry) == files


def test_each_step_can_go_to_another_replica(registry, settings):
    registry.publish({"model.safetensors": SMALL})
    data = large()
    blob = announce(registry, data).json()["objects"][0]
    action = blob["actions"]["upload"]
    size = int(action["header"]["chunk_size"])
    with running(settings) as replica:
        httpx.put(action["header"]["1"], content=data[:size]).raise_for_status()
        second = action["header"]["2"].replace(registry.url, replica.url)
        httpx.put(second, content=data[size:]).raise_for_status()
        httpx.post(action["href"]).raise_for_status()
        assert "actions" not in announce(replica, data).json()["objects"][0]
        line = "lfsFile", {"path": "model.safetensors", "oid": blob["oid"]}
        commit(replica, line).raise_for_status()
    assert files_of(registry) == {"model.safetensors": data}


def test_bad_input_is_refused_by_name(local):
    local.publish({"model.safetensors": SMALL})
    blob = announce(local, b"right").json()["objects"][0]
    action, line = blob["actions"]["upload"], ("lfsFile", {"path": "a", "oid": blob["oid"]})
    assert "was not uploaded" in problem(commit(local, line), 409)
    problem(httpx.put(action["header"]["1"], content=b"too long"), 400)
    problem(httpx.put(action["href"] + "/2", content=b"right"), 404)
    httpx.put(action["header"]["1"], content=b"wrong").raise_for_status()
    httpx.post(action["href"]).raise_for_status()
    problem(commit(local, line), 400, "digest_mismatch")
    assert local.keys("tmp/") == []

    for bad in (inline("../a", b""), ("file", {"path": "a"}), ("other", {}), ("header", 1)):
        problem(commit(local, bad), 400)
    problem(commit(local, ("file", {"path": "a", "content": "?é"})), 400)
    problem(local.post(f"{local.url}/api/models/team/net/commit/main", content=b"\xff{"), 400)
    problem(commit(local, inline("a", bytes(7 << 20))), 413)
    reader = local.user("sam", "reader")
    problem(commit(reader, inline("a", b"a")), 403)
    problem(announce(reader, b"a"), 403)
    problem(announce(local.user("outsider"), b"a"), 404)
    assert numbers(local) == [1]


def test_uploading_again_repairs_a_damaged_file(local, hub):
    files = {"model.safetensors": large()}
    hub(upload(hub, files))
    local.flip_byte(max(local.ctx.store.list("chunks/"), key=lambda entry: entry.size).key, 999)
    assert "damaged" in hub.error(upload(hub, {"a.txt": b"a"}))
    wait_until(lambda: "actions" in announce(local, large()).json()["objects"][0])
    hub(upload(hub, files))
    assert files_of(local, 1) == files


def test_secrets_and_ignored_files_stay_at_home(local, hub):
    kept = {"model.safetensors": SMALL, ".gitignore": b"*.log\n"}
    hub(upload(hub, kept | {".env": b"KEY=1", ".aws/credentials": b"key", "run/a.log": b"log"}))
    assert files_of(local) == kept
    assert ".aws/credentials" in hub("' '.join(warnings)")


def test_gitignore_rules_are_those_of_git(tmp_path):
    rules = [
        *("*.log", "!keep.log", "/top", "build/", "!build/back", "doc/*.md", "a/**/z", "**/deep/x"),
        *("all/**", "# note", r"\#hash", r"\!bang", "space ", "[0-9]?.t", "[^a-x].u", "*/mid"),
    ]
    paths = [
        *("x.log", "s/x.log", "s/keep.log", "top", "s/top", "build/back", "s/build/f", "t/build"),
        *("doc/a.md", "doc/s/a.md", "s/doc/a.md", "a/z", "a/b/c/z", "b/a/z", "deep/x", "q/deep/x"),
        *("all/f", "all/s/f", "s/all", "#hash", "!bang", "space", "1a.t", "aa.t", "y.u", "a.u"),
        *("mid", "s/mid", "s/t/mid", "# note", "X.LOG"),
    ]
    text = "\r\n".join(rules)
    (tmp_path / ".gitignore").write_text(text)
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    listed = subprocess.run(
        ["git", "check-ignore", *paths], cwd=tmp_path, capture_output=True, text=True
    )
    assert gitignore.ignored(text, paths) == set(listed.stdout.splitlines())


def test_creating_a_repository(local, tmp_path):
    local.call("PUT", "/namespaces/team", open=True)
    token = local.user("sam", "writer").headers["Authorization"].split()[1]
    with Hub(local.url, tmp_path, token) as hub:
        assert "RepositoryNotFound" in hub.error(upload(hub, {"model.safetensors": SMALL}))
        assert "cannot be private" in hub.error("h.create_repo('team/net', private=True)")
        assert hub("h.create_repo('Net').repo_id") == "team/net"
        assert "exists already" in hub.error("h.create_repo('team/net')")
        assert "no datasets" in hub.error("h.create_repo('team/rows', repo_type='dataset')")
        assert "pull requests" in hub.error(upload(hub, {"a.txt": b"a"}, create_pr=True))
        assert "label" in hub.error("h.create_tag('team/net', tag='v1')")
        local.call("PUT", "/namespaces/other")
        local.call("PUT", "/namespaces/other/members/sam", role="writer")
        assert "hub_model_id" in hub.error("h.create_repo('second')")


def test_xet_is_refused_with_the_way_out(local, hub, tmp_path):
    with Hub(local.url, tmp_path, HF_HUB_DISABLE_XET="0") as usual:
        usual(upload(usual, {"model.safetensors": SMALL}))
        assert "HF_HUB_DISABLE_XET=1" in usual.error(upload(usual, {"model.safetensors": large()}))
    assert numbers(local) == [1]


def test_the_hf_command_behind_a_proxy(tmp_path):
    files = {"model.safetensors": large(megabytes=17), "README.md": CARD, "sub dir/猫.txt": b"cat"}
    with (
        Server({"MODELYARD_ROOT_PATH": "/registry"}) as server,
        installed(lambda: Nginx(server.url)) as proxy,
        Api(proxy.url) as api,
        Hub(proxy.url, tmp_path) as hub,
    ):
        api.call("PUT", "/namespaces/team")
        done = hub.command("upload", "team/net", folder(hub, files), ".", "--revision", "dev")
        assert done.returncode == 0, done.stderr
        page = api.get(re.search(r"http\S+", done.stdout)[0]).headers["Location"]
        assert page == f"/registry{M}/versions/{api.read(f'{M}/versions/dev')['id']}"

        snapshot = Path(hub("h.snapshot_download('team/net')"))
        assert contents(snapshot) == files
        assert hub.command("cache", "verify", "team/net").returncode == 0
        (snapshot / "README.md").chmod(0o644)
        (snapshot / "README.md").write_bytes(CARD.upper())
        assert (
            hub("h.HfApi().verify_repo_checksums('team/net').mismatches")[0]["path"] == "README.md"
        )
