"""A gate means what it says."""

import os
import pickle

import pytest

from tests.support.messages import distinct_model
from tests.support.registry import M, problem

V = f"{M}/versions/1"


@pytest.fixture
def gated(registry):
    registry.publish(distinct_model(0), metric="f1=0.5", tag="tested=yes")
    registry.call("PUT", f"{M}/gates/prod", approvals=1, metrics=["f1>=0.4"], tags=["tested"])
    return registry


def test_who_raised_a_metric_cannot_approve_it(gated):
    writer = gated.user("writer", "writer")
    writer.call("PATCH", V, metrics={"f1": 0.99})
    assert "you edited 'f1'" in problem(writer.post(f"{V}/approvals"), 403)
    gated.user("other", "writer").call("POST", f"{V}/approvals")
    gated.move(1).raise_for_status()
    assert gated.read(f"{M}/aliases/prod")["approvers"] == ["other"]


def test_an_edit_before_the_gate_is_no_way_round_it(registry):
    registry.publish(distinct_model(0), metric="f1=0.5")
    early, editor = (registry.user(name, "writer") for name in ("early", "editor"))
    early.call("POST", f"{V}/approvals")
    editor.call("PATCH", V, metrics={"f1": 0.99})
    editor.call("POST", f"{V}/approvals")
    registry.call("PUT", f"{M}/gates/prod", approvals=1, metrics=["f1>=0.9"])
    assert "approvals: 0 of 1" in problem(registry.move(1), 409)


def test_only_what_a_gate_judges_ends_an_approval_and_the_editor_is_told(gated):
    gated.user("reviewer", "writer").call("POST", f"{V}/approvals")
    for edit in ({"tags": {"deployed": "us"}}, {"tags": {"deployed": "eu"}}, {"description": "x"}):
        assert gated.call("PATCH", V, **edit)["withdrawn_approvals"] == []
    assert gated.move(1, dry_run=True).is_success
    assert gated.call("PATCH", V, tags={"tested": "no"})["withdrawn_approvals"] == ["reviewer"]
    assert "approvals: 0 of 1" in problem(gated.move(1), 409)


def test_a_rule_on_a_misspelt_model_or_namespace_is_refused(gated):
    for rule, body in (("gates/prod", {"finite": True}), ("retention", {"keep_last": 3})):
        assert "no model team/nett" in problem(gated.put(f"{M}t/{rule}", json=body), 404)
        assert "no namespace taem" in problem(gated.put(f"/namespaces/taem/{rule}", json=body), 404)
        gated.call("PUT", f"{M}t/{rule}?future=true", **body)
    assert [each["name"] for each in gated.items("/namespaces")] == ["team"]


@pytest.mark.parametrize("rule", ["f1 ≥ current", "f1 ≧ Current − 0.01", "f1＞＝current"])
def test_a_rule_can_be_written_with_the_signs_of_mathematics(local, rule):
    local.publish(distinct_model(0), metric="f1=0.9", alias="prod")
    local.call("PUT", f"{M}/gates/prod", metrics=[rule])
    assert "no worse" in problem(local.push(distinct_model(1), metric="f1=0.5", alias="prod"), 409)
    local.publish(distinct_model(1), metric="f1=0.95", alias="prod")


def carded(license):
    return {
        "model.bigdl": distinct_model(0),
        "README.md": f"---\nlicense: {license}\n---\n".encode(),
    }


def test_a_licence_rule_allows_only_the_licences_that_it_names(local):
    local.call("PUT", "/namespaces/team")
    local.call("PUT", "/namespaces/team/gates/prod", licenses=["MIT", "apache-2.0"])
    for files in (carded("cc-by-nc-4.0"), carded("[mit, gpl-3.0]"), distinct_model(0)):
        assert "license:" in problem(local.push(files, alias="prod"), 409, "gate_failed")
    local.publish(carded("Apache-2.0"), alias="prod")


def test_no_code_refuses_what_would_run_and_what_nobody_read(local):
    local.call("PUT", "/namespaces/team")
    local.call("PUT", "/namespaces/team/gates/prod", no_code=True)
    model = {"model.bigdl": distinct_model(0)}
    for beside, cause in (
        ({"extra.pkl": pickle.dumps(os.getcwd)}, "getcwd"),
        ({"handler.py": b"print(1)"}, "handler.py"),
        ({"weights.engine": bytes(range(256))}, "weights.engine"),
    ):
        assert cause in problem(local.push(model | beside, alias="prod"), 409, "gate_failed")
    local.publish(model | {"labels.pkl": pickle.dumps(["cat", "dog"])}, alias="prod")


def test_an_approval_ends_when_its_giver_leaves_the_namespace(gated):
    gated.user("reviewer", "writer").call("POST", f"{V}/approvals")
    gated.call("DELETE", "/namespaces/team/members/reviewer")
    assert "approvals: 0 of 1" in problem(gated.move(1), 409)
