"""What the parts of the client share: the connection, and how names become routes."""

from typing import Self

from modelyard.client import ci, credentials
from modelyard.client.transport import Transport
from modelyard.domain.access import NewToken
from modelyard.domain.names import ModelName, parse_name, parse_version


class Connection:
    def __init__(
        self, url: str | None = None, token: str | None = None, *, attempts: int = 6
    ) -> None:
        """By default: MODELYARD_URL and MODELYARD_TOKEN, the last login, or a local server."""
        self.http = Transport(*credentials.resolve(url, token), attempts)
        self._job_tokens: dict[str, str | None] | None = None if self.http.token else {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.http.close()

    def _enter(self, namespace: str) -> None:
        """A CI job without a token logs in to each namespace that it uses."""
        if self._job_tokens is None:
            return

        def exchange(assertion: str) -> str:
            body = {"namespace": namespace, "token": assertion}
            return self.http.call(NewToken, "POST", "/auth/oidc", body=body).token

        if namespace not in self._job_tokens:
            self._job_tokens[namespace] = ci.log_in(self.http.url, namespace, exchange)
        self.http.token = self._job_tokens[namespace]

    def _namespace(self, text: str) -> str:
        self._enter(name := parse_name("namespace", text))
        return f"/namespaces/{name}"

    def _model(self, text: str) -> str:
        self._enter((name := ModelName.parse(text)).namespace)
        return f"/models/{name}"

    def _version(self, text: str) -> str:
        name, ref = parse_version(text)
        return f"{self._model(str(name))}/versions/{ref}"

    def _subject(self, text: str) -> str:
        return self._model(text) if "/" in text else self._namespace(text)
