"""Reading with the real huggingface_hub."""

import hashlib
import json
import random
from pathlib import Path

import pytest
import safetensors.numpy

from tests.support import exports
from tests.support.hub import Hub
from tests.support.registry import M, problem
from tests.support.wire import Relay

NAME = "sub dir/100% 猫?.dat"
WEIGHTS = {"model.safetensors": safetensors.numpy.save(exports.tensors())}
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


def test_a_range_that_could_be_of_another_version_is_refused(local):
    first, _ = two_versions(local, 100)

    def resume(url):
        return local.get(url, headers={"Range": "bytes=60-"})

    path = f"{local.url}/team/net/resolve/{{}}/sub%20dir/100%25%20%E7%8C%AB%3F.dat".format
    pinned = path(local.read(f"{M}/versions/1")["id"])
    assert pinned in problem(resume(path("prod")), 400)
    assert resume(pinned).content == resume(path(1)).content == first[60:]


def test_login_and_whoami(local, tmp_path):
    local.publish(WEIGHTS)
    token = local.user("sam", "reader").headers["Authorization"].split()[1]
    with Hub(local.url, tmp_path, token="") as hub:
        assert "Invalid user token" in hub.error("h.login('wrong')")
        hub(f"h.login({token!r})")
        account = hub("h.whoami()")
        assert (account["name"], [each["name"] for each in account["orgs"]]) == ("sam", ["team"])
        hub("h.auth_check('team/net')")
        assert "takes the role writer" in hub.error("h.auth_check('team/net', write=True)")


def test_the_card_gives_the_task(local, hub):
    config = {"architectures": ["BertForSequenceClassification"], "model_type": "bert"}
    card = b"---\nlicense: MIT\nlanguage: [de]\ntags: [legal]\n---\n# Net\n"
    local.publish(WEIGHTS | {"config.json": json.dumps(config).encode(), "README.md": card})
    assert hub("(i := h.model_info('team/net')).pipeline_tag") == "text-classification"
    assert hub("[i.library_name, i.card_data.language]") == ["transformers", ["de"]]
    assert {"legal", "license:mit"} <= set(hub("i.tags"))


def test_lists_of_models(registry, tmp_path):
    card = {"README.md": b"---\npipeline_tag: fill-mask\n---\n"}
    for name, more in (("team/b-net", card), ("team/a-net", {}), ("other/c", {}), ("team/d", {})):
        registry.publish(WEIGHTS | more, f"/models/{name}")
    token = registry.user("sam", "reader").headers["Authorization"].split()[1]
    with Hub(registry.url, tmp_path, token) as hub:
        names = "[each.id[5:] for each in h.list_models({})]".format
        assert hub(names("")) == hub(names("author='Team'")) == ["a-net", "b-net", "d"]
        assert hub(names("author='other'")) == []
        assert hub(names("search='NET'")) == ["a-net", "b-net"]
        assert hub(names("pipeline_tag='fill-mask', limit=1")) == ["b-net"]
        assert hub(names("sort='last_modified', limit=2")) == ["d", "a-net"]
        paged = f"h.utils._pagination.paginate('{registry.url}/api/models', dict(limit=1), {{}})"
        paged = paged.format("h.utils.build_hf_headers()")
        assert hub(f"[each['id'] for each in {paged}]") == ["team/a-net", "team/b-net", "team/d"]
        assert "num_parameters" in hub.error(names("num_parameters='min:1B'"))


def test_refs_commits_and_paths(registry, tmp_path):
    first = registry.publish(WEIGHTS, label="v1.0", alias="prod", description="One\n\nMore.")["id"]
    second = registry.publish(WEIGHTS | {"sub/a.txt": b"a"})["id"]
    with Hub(registry.url, tmp_path) as hub:
        refs = "{{each.name: each.target_commit for each in h.list_repo_refs('team/net').{}}}"
        assert hub(refs.format("branches")) == {"main": second, "prod": first}
        assert hub(refs.format("tags")) == {"v1.0": first}
        log = "[[c.commit_id, c.title, c.message] for c in h.list_repo_commits('team/net', {})]"
        assert hub(log.format("")) == [[second, "Version 2", ""], [first, "One", "More."]]
        assert hub(log.format("revision='prod'")) == [[first, "One", "More."]]
        hub("len(found := h.get_paths_info('team/net', ['sub', 'sub/a.txt', 'absent']))")
        assert hub("[type(each).__name__ for each in found]") == ["RepoFolder", "RepoFile"]
        assert hub("found[1].lfs.sha256") == hashlib.sha256(b"a").hexdigest()
        assert hub("h.HfFileSystem().read_text('team/net/sub/a.txt')") == "a"
