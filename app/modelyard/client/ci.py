"""What GitHub Actions and GitLab CI tell a job about itself."""

import hashlib
import json
import os
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import quote

import urllib3

from modelyard.client import credentials
from modelyard.disk import write_privately
from modelyard.errors import Unauthenticated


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


def log_in(url: str, namespace: str, exchange: Callable[[str], str]) -> str | None:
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
        try:
            answer = urllib3.request(
                "GET", f"{endpoint}&audience={audience}", headers=bearer, timeout=30
            )
            assertion = str(json.loads(answer.data)["value"])
        except (urllib3.exceptions.HTTPError, ValueError, KeyError):
            raise Unauthenticated("GitHub gave the job no OIDC token") from None
        return exchange(assertion)
    return None
