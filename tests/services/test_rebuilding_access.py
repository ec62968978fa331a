from modelyard.settings import Settings
from tests.support.admin import admin
from tests.support.corpus import model_bytes
from tests.support.registry import M, running

MLP = model_bytes("mlp")


def test_a_rebuild_keeps_groups_and_does_not_bring_back_a_removed_namespace(lose_catalog):
    with running(Settings()) as registry:
        registry.publish(MLP)
        registry.user("keeper", "maintainer")
        registry.call("PATCH", M, description="For the old team only")
        registry.call("DELETE", f"{M}/versions/1")
        registry.call("POST", f"{M}/versions/1/purge")
        registry.call("DELETE", "/namespaces/team")
        registry.call("PUT", "/namespaces/kept")
        registry.call("PUT", "/namespaces/kept/groups/staff", role="reader")
    assert admin("check")["problems"] == []
    lose_catalog()
    admin("rebuild")
    with running(Settings()) as registry:
        assert [each["name"] for each in registry.items("/namespaces")] == ["kept"]
        assert registry.items("/namespaces/kept/groups") == [{"group": "staff", "role": "reader"}]
        assert registry.publish(MLP)["number"] == 2
        assert registry.read(M)["description"] == ""
        assert registry.items("/namespaces/team/members") == []
