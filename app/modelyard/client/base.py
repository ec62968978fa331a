"""What the parts of the client share: the connection, and how names become routes."""

from typing import TYPE_CHECKING, TypeVar

from modelyard.client import ci, credentials
from modelyard.client.transport import LOGIN_PATH, Transport
from modelyard.domain.access import NewToken
from modelyard.domain.names import ModelName, parse_name, parse_version

if TYPE_CHECKING:
    from typing_extensions import Self

T = TypeVar("T")


class Connection:
    def __init__(
        self, url: str | None = None, token: str | None = None, *, attempts: int = 6
    ) -> None:
        """By default: MODELYARD_URL and MODELYARD_TOKEN, the last login, or a local server."""
        url, token = credentials.resolve(url, token)
        self.http = Transport(url, token, attempts)
        if not token:
            self.http.token_for = ci.Logins(url, self._exchange).token_for

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *_: object) -> None:
        self.http.close()

    def _exchange(self, namespace: str, assertion: str) -> str:
        body = {"namespace": namespace, "token": assertion}
        return self.http.call(NewToken, "POST", LOGIN_PATH, body=body).token

    def _namespace(self, text: str) -> str:
        return f"/namespaces/{parse_name('namespace', text)}"

    def _model(self, text: str) -> str:
        return f"/models/{ModelName.parse(text)}"

    def _version(self, text: str) -> str:
        name, ref = parse_version(text)
        return f"{self._model(str(name))}/versions/{ref}"

    def _subject(self, text: str) -> str:
        return self._model(text) if "/" in text else self._namespace(text)

    def _put(self, kind: type[T], collection: str, name: str, body: object) -> T:
        return self.http.call(
            kind, "PUT", f"{collection}/{parse_name('name', name)}", body=body, repeatable=True
        )

    def _delete(self, collection: str, name: str | int) -> None:
        self.http.send("DELETE", f"{collection}/{parse_name('name', str(name))}")
