"""A change does what its author saw, or is refused."""

import re

import pytest

from tests.support.messages import distinct_model
from tests.support.registry import M, problem

PROD, TEAM = f"{M}/aliases/prod", "/namespaces/team"


def seen(api, path):
    return {"If-Match": api.get(path).headers["ETag"]}


@pytest.fixture
def four(registry):
    for seed in range(4):
        registry.publish(distinct_model(seed), metric="f1=0.9")
    return registry


CHANGES = {
    M: ("PATCH", {"description": "mine"}, {"description": "a colleague's"}),
    f"{M}/versions/1": ("PATCH", {"description": "mine"}, {"description": "a colleague's"}),
    f"{M}/gates/prod": ("PUT", {"finite": True}, {"approvals": 2}),
    f"{TEAM}/gates/prod": ("PUT", {"finite": True}, {"approvals": 2}),
    f"{M}/retention": ("PUT", {"keep_last": 5}, {"keep_last": 50}),
    f"{TEAM}/retention": ("PUT", {"keep_last": 5}, {"keep_last": 50}),
    PROD: ("PUT", {"version": 1}, {"version": 2}),
}


def test_a_change_or_removal_of_something_that_has_changed_is_refused(four):
    for path, (method, mine, theirs) in CHANGES.items():
        four.call(method, path, **mine)
        stale = seen(four, path)
        four.call(method, path, **theirs)
        present = four.read(path)
        for attempt in ({"method": method, "json": mine}, {"method": "DELETE"}):
            problem(four.request(url=path, headers=stale, **attempt), 412, "precondition_failed")
        problem(four.request(method, path, json=mine, headers={"If-None-Match": "*"}), 412)
        assert four.read(path) == present
        assert four.request(method, path, json=mine, headers=seen(four, path)).is_success


def test_every_route_that_replaces_or_removes_takes_the_precondition(local):
    # What these name never changes once it is there, or must not be there yet.
    immutable = {"put_chunk", "put_packed_chunk", "cancel_upload", "create_model", "remove_webhook"}
    lacking = {
        operation["operationId"]
        for methods in local.get(f"{local.url}/openapi.json").json()["paths"].values()
        for method, operation in methods.items()
        if method in ("put", "patch", "delete")
        and "if-match" not in [each["name"] for each in operation["parameters"]]
    }
    assert lacking <= immutable


def test_a_rollback_goes_only_where_its_dry_run_said(four):
    for number in (2, 3):
        four.move(number)
    trial = four.call("POST", f"{PROD}/rollback", dry_run=True)
    for number in (4, 3):  # Away and back.
        four.move(number)
    confirm = {"json": {"expected": 3}, "headers": {"If-Match": trial["revision"]}}
    assert trial["version"] == 2
    problem(four.post(f"{PROD}/rollback", **confirm), 412)
    confirm["headers"]["If-Match"] = four.call("POST", f"{PROD}/rollback", dry_run=True)["revision"]
    assert four.post(f"{PROD}/rollback", **confirm).json()["version"] == 4


def test_an_override_waives_only_the_rules_that_were_seen_to_fail(four):
    def override(revision):
        body = {"version": 1, "override": True, "reason": "urgent"}
        return four.put(PROD, json=body, headers={"If-Match": revision})

    four.call("PUT", f"{M}/gates/prod", approvals=1, metrics=["f1>=0.8"])
    shown = four.move(1, dry_run=True).json()["revision"]
    four.call("PATCH", f"{M}/versions/1", metrics={"f1": 0.1})
    problem(override(shown), 412)
    assert override(four.move(1, dry_run=True).json()["revision"]).json()["moved"]


def test_an_approval_is_for_the_metrics_that_were_seen(four):
    reviewer = four.user("reviewer", "writer")
    stale = seen(reviewer, f"{M}/versions/1")
    four.call("PATCH", f"{M}/versions/1", metrics={"f1": 0.1})
    problem(reviewer.post(f"{M}/versions/1/approvals", headers=stale), 412)
    assert four.items(f"{M}/versions/1/approvals") == []


def test_the_trash_acts_only_on_the_deletion_that_was_seen(four):
    def shown():
        page = four.get(f"{four.url}/trash").text
        return {"If-Match": '"{}"'.format(*re.findall(r'/purge" data-revision="(\w+)"', page))}

    number = four.publish(distinct_model(99))["number"]
    version = f"{M}/versions/{number}"
    four.call("DELETE", version)
    stale = shown()
    four.call("POST", f"{version}/restore")
    four.call("DELETE", version)
    for path in (f"{version}/purge", f"{M}/restore"):
        problem(four.post(path, headers=stale), 412)
    assert four.post(f"{M}/restore", headers=shown()).is_success
    four.call("DELETE", version)
    assert four.post(f"{version}/purge", headers=shown()).is_success
