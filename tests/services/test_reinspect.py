import json

import safetensors.numpy

from modelyard.settings import Settings
from tests.support import exports
from tests.support.admin import admin
from tests.support.corpus import model_bytes
from tests.support.registry import M, running

MLP = model_bytes("mlp")


def test_a_version_that_a_rebuild_could_not_read_is_read_later(lose_catalog):
    with running(Settings()) as registry:
        pushed = registry.publish(MLP, alias="prod")
        registry.flip_byte(key := registry.keys("chunks/")[0])
    lose_catalog()
    assert "admin reinspect" in admin("rebuild", status=1)["problems"][0]
    with running(Settings()) as registry:
        assert "stays as it was" in admin("reinspect", status=1)["problems"][0]
        registry.flip_byte(key)
        assert admin("reinspect")["versions"] == {"team/net@1": "bigdl"}
        assert registry.read(f"{M}/versions/prod") == pushed
        assert registry.items("/versions", layer_type="Linear") == [pushed]


def test_an_opaque_version_is_inspected_when_asked_and_stays_so(lose_catalog):
    with running(Settings()) as registry:
        registry.publish({"mlp.bigdl": MLP}, format="opaque")
        registry.publish({"cut.bigdl": MLP[:-9]}, format="opaque")
        registry.call("PATCH", f"{M}/versions/1", tags={"edited": "yes"})
        report = admin("reinspect", "team/net", status=1)
        assert (report["versions"], len(report["problems"])) == ({"team/net@1": "bigdl"}, 1)
        before = registry.items("/versions")
        assert [(v["format"], v["tags"]) for v in before] == [
            ("opaque", {}),
            ("bigdl", {"edited": "yes"}),
        ]
    lose_catalog()
    admin("rebuild")
    with running(Settings()) as registry:
        assert registry.items("/versions") == before


def test_a_rebuild_describes_the_model_that_the_manifest_names(lose_catalog):
    files = {"a/model.bigdl": MLP, "b/model.safetensors": safetensors.numpy.save(exports.tensors())}
    key = "versions/team/net/0000000001.json"
    with running(Settings()) as registry:
        first = registry.publish(files)["primary"]
        (other,) = files.keys() - {first}
        manifest = json.loads(registry.ctx.store.get(key))
        assert first in manifest["chosen"]["models"]
        del manifest["checksum"]
        manifest["chosen"]["models"] = [other]  # As readers with other preferences would have.
        manifest["options"]["from_a_later_release"] = True
        registry.ctx.store.put(key, [json.dumps(manifest).encode()])
    lose_catalog()
    admin("rebuild")
    with running(Settings()) as registry:
        assert registry.read(f"{M}/versions/1")["primary"] == other
