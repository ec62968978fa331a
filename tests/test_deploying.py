"""The supplied Dockerfile, compose file and nginx.conf."""

import asyncio
import json
import os
import re
import subprocess
import sys
from urllib.parse import unquote

import httpx
import yaml
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from tests.conftest import installed
from tests.support.peers import IdentityProvider
from tests.support.programs import ROOT, Nginx, free_port
from tests.support.registry import running


def test_the_health_check_of_the_image_passes_by_a_proxy(local):
    _, *arguments = json.loads(re.search(r"    CMD (.*)", (ROOT / "Dockerfile").read_text())[1])
    proxied = os.environ | {"http_proxy": f"http://127.0.0.1:{free_port()}", "no_proxy": ""}

    def check(port, path="/readyz"):
        filled = [each.replace("8000", str(port)).replace("/readyz", path) for each in arguments]
        return subprocess.run(
            [sys.executable, *filled], env=proxied, capture_output=True
        ).returncode

    port = httpx.URL(local.url).port
    assert (check(port), check(port, "/api/v1/me"), check(free_port())) == (0, 1, 1)


def test_the_compose_file_believes_a_proxy_on_its_host():
    compose = yaml.safe_load((ROOT / "deploy/compose.yaml").read_text())
    trusted = compose["services"]["modelyard"]["environment"]["FORWARDED_ALLOW_IPS"]

    def scheme_from(address):
        scope = {"type": "http", "scheme": "http", "client": (address, 1)}
        scope["headers"] = [(b"x-forwarded-proto", b"https")]
        asyncio.run(ProxyHeadersMiddleware(lambda *_: asyncio.sleep(0), trusted)(scope, None, None))
        return scope["scheme"]

    # A published port is reached from the gateway of Docker's network.
    assert [scheme_from(each) for each in ("172.18.0.1", "203.0.113.5")] == ["https", "http"]


def test_behind_nginx_with_tls_links_are_https_and_cookies_secure(local_settings):
    with IdentityProvider() as provider:
        changes = {"oidc_issuer": provider.url, "root_path": "/registry"}
        with (
            running(local_settings.model_copy(update=changes)) as registry,
            installed(lambda: Nginx(registry.url, tls=True)) as proxy,
        ):
            sent = httpx.get(f"{proxy.url}/sign-in/provider", verify=False)
    assert proxy.url.startswith("https://")
    assert f"redirect_uri={proxy.url}/sign-in/callback" in unquote(sent.headers["location"])
    assert "Secure" in sent.headers["set-cookie"]
