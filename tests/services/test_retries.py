"""A push that is repeated makes no version and moves no alias."""

import pytest

from tests.support.messages import distinct_model
from tests.support.registry import M, problem

GOOD, BAD, OTHER = map(distinct_model, range(3))
JOB = {"alias": "prod", "commit": "abc", "run": "https://ci.example.com/runs/7"}
IMPORT = {"imported_at": "2020-02-03T04:05:06Z", "imported_author": "someone"}


@pytest.fixture
def rolled_back(registry):
    registry.publish(GOOD, alias="prod")
    registry.publish(BAD, metric="seconds=10", **JOB)
    registry.call("POST", f"{M}/aliases/prod/rollback")
    registry.publish(OTHER)
    yield registry
    assert registry.read(M)["aliases"] == {"prod": 1}


@pytest.mark.parametrize("seconds", [10, 11])
def test_a_job_that_runs_again_does_not_undo_a_rollback(rolled_back, seconds):
    again = rolled_back.push(BAD, metric=f"seconds={seconds}", **JOB)
    assert (again.status_code, again.json()["number"]) == (200, 2)


def test_nor_does_another_job_with_the_same_files(rolled_back):
    assert "rolled back from" in problem(rolled_back.push(BAD, **JOB | {"run": "8"}), 409)
    rolled_back.call("DELETE", f"{M}/versions/2")
    assert "rolled back from" in problem(rolled_back.push(BAD, metric="seconds=10", **JOB), 409)
    assert rolled_back.publish(BAD)["number"] == 4


def test_an_import_keeps_numbers_dates_and_authors(registry):
    registry.call("PUT", "/namespaces/team")
    writer = registry.user("writer", "writer")
    problem(writer.push(GOOD, imported_number=7, **IMPORT), 403)
    version = registry.publish(GOOD, imported_number=7, **IMPORT)
    assert [version[key] for key in ("number", "created_at", "created_by")] == [
        7,
        "2020-02-03T04:05:06Z",
        "someone (imported)",
    ]
    assert registry.publish(GOOD, imported_number=3, **IMPORT)["number"] == 3
    assert registry.push(GOOD, imported_number=7, **IMPORT).status_code == 200
    assert registry.push(BAD, imported_number=7, **IMPORT).json()["taken"] == 7
    assert registry.publish(BAD)["number"] == 8
