"""schemathesis against the OpenAPI document: no 500, and no answer outside the schema."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from modelyard.errors import InvalidRequest
from modelyard.services.events import outbound
from tests.support.corpus import model_bytes
from tests.support.programs import TOKEN

CHECKS = (
    "not_a_server_error,status_code_conformance,"
    "content_type_conformance,response_schema_conformance"
)


@pytest.mark.parametrize("names", ["real", "generated"])
def test_generated_requests(registry, monkeypatch, tmp_path, names):
    def nowhere(*_):
        raise InvalidRequest("generated URLs are never looked up or called")

    monkeypatch.setattr(outbound, "_addresses", nowhere)
    for name in ("mlp", "lenet"):
        registry.publish(model_bytes(name), alias="prod")
    real = {"namespace": "team", "name": "net", "ref": "2", "alias": "prod", "tensor": "fc1.weight"}
    fixed = "".join(f'"path.{key}" = {json.dumps(value)}\n' for key, value in real.items())
    (tmp_path / "schemathesis.toml").write_text("[parameters]\n" + fixed * (names == "real"))
    examples = os.environ.get("SCHEMA_EXAMPLES", "5")
    result = subprocess.run(
        [
            *(
                Path(sys.executable).with_name("schemathesis"),
                "run",
                f"{registry.url}/openapi.json",
            ),
            *("-H", f"Authorization: Bearer {TOKEN}", "--checks", CHECKS, "--seed", "1"),
            *("--phases", "fuzzing", "--max-examples", examples, "--suppress-health-check", "all"),
            *("--exclude-operation-id", "revoke_token", "--generation-database", "none"),
        ],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout[-6000:]
