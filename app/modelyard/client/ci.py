"""What GitHub Actions and GitLab CI tell a job about itself."""

import hashlib
import json
import os
import re
import threading
import time
from collections.abc import Callable
from contextlib import closing, nullcontext, suppress
from functools import partial
from urllib.parse import quote

from modelyard.client import credentials
from modelyard.client.transport import LOGIN_PATH
from modelyard.disk import write_privately
from modelyard.errors import ModelyardError, Unauthenticated
from modelyard.network import Network

RENEW_SECONDS = 1800
_RETRY_SECONDS = 120

_NAMESPACE = re.compile(r"/(?:models|namespaces)/([^/]+)")


def source() -> dict[str, str]:
    get = os.environ.get
    if get("GITHUB_ACTIONS"):
        repository = f"{get('GITHUB_SERVER_URL')}/{get('GITHUB_REPOSITORY')}"
        run = f"{repository}/actions/runs/{get('GITHUB_RUN_ID')}"
        return {"repository": repository, "commit": get("GITHUB_SHA", ""), "run": run}
    if get("GITLAB_CI"):
        names = {
            "repository": "CI_PROJECT_URL",
            "commit": "CI_COMMIT_SHA",
            "run": "CI_PIPELINE_URL",
        }
        return {key: get(name, "") for key, name in names.items()}
    return {}


class Logins:
    """A job without a token logs in to each namespace that it uses, and again before that ends."""

    def __init__(self, url: str, exchange: Callable[[str, str], str]) -> None:
        self._url, self._exchange = url, exchange
        self._tokens: dict[str, tuple[str | None, float]] = {}
        self._last = ""
        self._lock = threading.Lock()

    def token_for(self, path: str) -> str | None:
        """A route that names no namespace gets the token that was used last."""
        if path == LOGIN_PATH:
            return None
        with self._lock:
            named = _NAMESPACE.match(path)
            namespace = self._last = named[1] if named else self._last
            token, due = self._tokens.get(namespace, (None, 0))
            if namespace and time.time() >= due:
                wait = _RETRY_SECONDS
                with suppress(ModelyardError) if token else nullcontext():  # It may hold yet.
                    token = _log_in(self._url, namespace, partial(self._exchange, namespace))
                    wait = RENEW_SECONDS
                self._tokens[namespace] = token, time.time() + wait
            return token


def _log_in(url: str, namespace: str, exchange: Callable[[str], str]) -> str | None:
    """A registry token for the job's OIDC identity, if it has one."""
    if assertion := os.environ.get("MODELYARD_ID_TOKEN"):
        # GitLab gives a job one token, which the server takes once. Later commands reuse ours.
        key = hashlib.sha256(f"{url} {namespace} {assertion}".encode()).hexdigest()
        saved = credentials.state_folder() / f"job-{key[:32]}"
        with suppress(FileNotFoundError):
            return saved.read_text()
        token = exchange(assertion)
        with suppress(OSError):
            write_privately(saved, token)
        return token
    if endpoint := os.environ.get("ACTIONS_ID_TOKEN_REQUEST_URL"):
        audience = quote(os.environ.get("MODELYARD_OIDC_AUDIENCE") or "modelyard", safe="")
        bearer = {"Authorization": f"Bearer {os.environ.get('ACTIONS_ID_TOKEN_REQUEST_TOKEN')}"}
        with closing(Network(read_seconds=30)) as network:
            answer = network.request("GET", f"{endpoint}&audience={audience}", headers=bearer)
        try:
            assertion = str(json.loads(answer.data)["value"])
        except (ValueError, KeyError, TypeError):
            raise Unauthenticated(
                "GitHub gave the job no OIDC token; it needs `id-token: write`"
            ) from None
        return exchange(assertion)
    return None
