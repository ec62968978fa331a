import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

from modelyard.store import manifests
from tests.support.corpus import model_bytes
from tests.support.messages import distinct_model
from tests.support.programs import Server
from tests.support.registry import Api, M, problem

PROD = f"{M}/aliases/prod"


def push(api, count):
    for seed in range(count):
        api.publish(distinct_model(seed))


def failed(response):
    problem(response, 409, "gate_failed")
    return [check["rule"] for check in response.json()["checks"] if not check["passed"]]


def test_of_racing_moves_exactly_one_wins(environment):
    with Server(environment, workers=2) as server, Api(server.url) as api:
        push(api, 33)
        api.move(33)
        barrier = threading.Barrier(32)

        def race(number):
            barrier.wait(30)
            return api.move(number, expected=33).status_code

        with ThreadPoolExecutor(32) as pool:
            statuses = list(pool.map(race, range(1, 33)))
        assert sorted(statuses) == [200] + [409] * 31
        assert api.read(PROD)["version"] == statuses.index(200) + 1
        assert len(api.items(f"{M}/history")) == 2


def test_expectations(local):
    push(local, 2)
    assert (
        problem(local.move(1, expected=2), 409) == "team/net@prod is not set; you expected it at 2"
    )
    local.move(1, expected=None)
    assert local.move(2, expected=None).json()["current"] == 1
    assert not local.move(1).json()["moved"]


def test_rollbacks_walk_back_and_history_knows_every_moment(registry):
    push(registry, 3)
    times = [datetime.now(UTC)]
    for number in (1, 2, 3):
        registry.move(number)
        times.append(datetime.now(UTC))
    assert [registry.call("POST", f"{PROD}/rollback")["version"] for _ in range(2)] == [2, 1]
    assert "no earlier version" in problem(registry.post(f"{PROD}/rollback"), 409)
    assert [registry.read(PROD, at=time.isoformat())["version"] for time in times[1:]] == [1, 2, 3]
    problem(registry.get(PROD, params={"at": times[0].isoformat()}), 404)

    registry.call("DELETE", PROD)
    problem(registry.get(f"{M}/versions/prod"), 404)
    assert registry.call("POST", f"{PROD}/rollback")["version"] == 1


def test_a_refusal_lists_every_failed_rule_and_a_dry_run_agrees(registry):
    registry.publish(model_bytes("mlp"), alias="prod", metric=["accuracy=0.92", "loss=1"])
    bad = {"m": model_bytes("nan_weights"), "other.so": bytes(range(256))}
    registry.publish(bad, metric=["accuracy=0.9", "loss=2"], tag="data=old")
    registry.publish(
        model_bytes("compacted"), metric=["accuracy=0.91", "loss=0.5"], tag=["data=new", "owner=x"]
    )
    registry.call(
        "PUT",
        "/namespaces/team/gates/prod",
        finite=True,
        inspected=True,
        tags=["owner", "data=new"],
    )
    metrics = [
        {"name": "accuracy", "no_worse": "higher_is_better", "tolerance": 0.01},
        {"name": "loss", "max": 1},
    ]
    registry.call("PUT", f"{M}/gates/prod", compatible=True, metrics=metrics)

    rules = ["finite", "inspected", "tag owner", "tag data=new", "metric accuracy", "metric loss"]
    assert failed(registry.move(2)) == failed(registry.move(2, dry_run=True)) == rules
    trial = registry.move(3, dry_run=True).json()
    assert (trial["moved"], len(trial["checks"]), registry.read(PROD)["version"]) == (False, 7, 1)
    assert registry.move(3).json()["moved"]


def test_a_rule_that_cannot_be_evaluated_fails(local):
    local.publish(model_bytes("mlp"), alias="prod")
    local.publish(b"x", format="opaque", metric="a=1")
    local.call(
        "PUT",
        f"{M}/gates/prod",
        compatible=True,
        finite=True,
        metrics=[{"name": "a", "no_worse": "lower_is_better"}],
    )
    assert failed(local.move(2)) == ["compatible", "finite", "metric a"]


def test_gates_hold_on_every_path(registry):
    writer = registry.user("writer", "writer")
    push(registry, 1)
    registry.move(1)
    registry.publish(model_bytes("graph_static"), alias="prod")
    registry.call("PUT", f"{M}/gates/prod", compatible=True)
    before = registry.keys("chunks/")
    for response in (
        writer.push(model_bytes("mlp"), alias="prod"),
        writer.post(f"{M}/versions/1/quantize", params={"alias": "prod"}),
        writer.post(f"{PROD}/rollback"),
    ):
        assert failed(response) == ["compatible"]
    assert registry.keys("chunks/") == before
    problem(writer.delete(PROD), 403)
    registry.call("DELETE", PROD)
    assert failed(writer.move(1)) == ["compatible"]


def test_a_gate_that_is_set_during_a_push_still_holds(local, monkeypatch):
    create = manifests.create

    def late(*arguments):
        local.call("PUT", "/namespaces/team/gates/prod", approvals=1)
        return create(*arguments)

    monkeypatch.setattr(manifests, "create", late)
    assert "team/net@1 was stored, but" in problem(
        local.push(model_bytes("mlp"), alias="prod"), 409
    )
    assert local.read(f"{M}/versions/1")["aliases"] == []


def test_protection_overrides_and_approvals(registry):
    author, robot = (
        registry.user("author", "writer"),
        registry.user("robot", "writer", kind="service"),
    )
    push(author, 1)
    registry.call("PUT", f"{M}/gates/prod", approvals=1)
    registry.call("PUT", f"{M}/gates/live", protected=True)
    for response in (
        author.move(1, "live"),
        author.push(model_bytes("mlp"), alias="live"),
        author.move(1, override=True, reason="hurry"),
        author.post(f"{M}/versions/1/approvals"),
        robot.post(f"{M}/versions/1/approvals"),
    ):
        problem(response, 403)
    problem(registry.move(1, override=True), 400)
    registry.move(1, override=True, reason="an outage")
    move = registry.read(PROD)
    assert (move["reason"], move["overridden"][0]["rule"]) == ("an outage", "approvals")
    assert (
        registry.items("/events", type="alias.moved")[0]["data"]["overridden"] == move["overridden"]
    )


def test_a_misspelt_rule_is_refused(local):
    push(local, 1)
    for rules in (
        {"compatable": True},
        {"metrics": [{"name": "a", "minimum": 1}]},
        {"approvals": -1},
        {"metrics": ["accuracy current"]},
        {"metrics": ["accuracy ≠ 1"]},
        {"metrics": [{"name": "accuracy ≥ current"}]},
        {"licenses": ["mit, apache-2.0"]},
    ):
        problem(local.put(f"{M}/gates/prod", json=rules), 400, "invalid_request")


def test_a_label_is_no_way_round_a_gate(local):
    local.call("PUT", "/namespaces/team")
    local.call("PUT", "/namespaces/team/gates/prod", protected=True)
    assert "gate" in problem(
        local.user("writer", "writer").push(model_bytes("mlp"), label="prod"), 409
    )


def test_an_edit_is_no_way_round_a_gate(local):
    writer = local.user("writer", "writer")
    writer.publish(model_bytes("mlp"), metric="f1=0.9", alias="prod")
    writer.publish(model_bytes("mlp"), metric="f1=0.5")
    local.call("PUT", f"{M}/gates/prod", metrics=["f1>=current"], approvals=1)
    problem(writer.patch(f"{M}/versions/1", json={"metrics": {"f1": 0.1}}), 403)
    local.call("POST", f"{M}/versions/2/approvals")
    writer.call("PATCH", f"{M}/versions/2", tags={"new": "x"})
    assert len(local.items(f"{M}/versions/2/approvals")) == 1
    writer.call("PATCH", f"{M}/versions/2", metrics={"f1": 0.95})
    assert "approvals: 0 of 1" in problem(writer.move(2), 409)


def test_a_rollback_passes_over_what_was_purged(local):
    for number in range(3):
        local.publish(model_bytes("mlp"), tag=f"n={number}", alias="prod")
    refusal = local.delete(f"{M}/versions/2")
    assert "rollback of prod" in problem(refusal, 409)
    assert refusal.json()["rollback_target_of"] == ["prod"]
    local.call("DELETE", f"{M}/versions/2?force=true")
    assert "restore it first" in problem(local.post(f"{M}/aliases/prod/rollback"), 409)
    local.call("POST", f"{M}/versions/2/purge")
    assert local.call("POST", f"{M}/aliases/prod/rollback")["version"] == 1


def test_a_gate_cannot_take_the_name_of_a_label(local):
    local.publish(model_bytes("mlp"), label="prod")
    for subject in (M, "/namespaces/team"):
        assert "team/net@1" in problem(
            local.put(f"{subject}/gates/prod", json={"finite": True}), 409
        )
    local.call("PUT", "/models/team/other/gates/prod?future=true", finite=True)
    local.call("DELETE", f"{M}/versions/1")
    local.call("POST", f"{M}/versions/1/purge")
    local.call("PUT", "/namespaces/team/gates/prod", finite=True)
