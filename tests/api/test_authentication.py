import re
import stat

import pytest
from pydantic import SecretStr

from modelyard.app import create_app
from tests.support.programs import TOKEN, Server
from tests.support.registry import Api, problem, running


@pytest.mark.parametrize("token", [None, "wrong"])
def test_no_route_of_the_api_is_open(local, token):
    paths = {
        path: item
        for path, item in create_app().openapi()["paths"].items()
        if "/api/" in path and "/auth/" not in path
    }
    assert len(paths) > 8
    with Api(local.url, token) as stranger:
        for path, item in paths.items():
            for method in item:
                response = stranger.request(method, local.url + re.sub(r"\{\w+\}", "1", path))
                problem(response, 401, "unauthenticated")


def test_the_first_start_makes_a_private_token_that_lasts():
    with Server({"MODELYARD_ADMIN_TOKEN": ""}) as server:
        file = server.folder / "modelyard-data/admin-token"
        token = file.read_text().strip()
        assert stat.S_IMODE(file.stat().st_mode) == 0o600
        assert f"$(cat {file})" in server.log()
        server.stop()
        server.start()
        with Api(server.url, token) as api:
            assert api.items("/models") == []
        assert token not in server.log()
        assert not any(token.encode() in p.read_bytes() for p in file.parent.glob("catalog.db*"))


def test_a_new_configured_token_replaces_the_old_one(local_settings):
    with running(local_settings) as registry:
        assert registry.get("/models").status_code == 200
    local_settings.admin_token = SecretStr(f"new-{TOKEN}")
    with running(local_settings) as old, Api(old.url, f"new-{TOKEN}") as new:
        assert (old.get("/models").status_code, new.get("/models").status_code) == (401, 200)
