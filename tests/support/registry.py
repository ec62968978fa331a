"""A live registry in the test's own process, so that tests can reach behind it too."""

import socket
import threading
from contextlib import closing, contextmanager

import httpx
import sqlalchemy as sa
import uvicorn

from modelyard.api.protocol import WatchedProtocol
from modelyard.app import create_app
from modelyard.runtime.context import Context
from modelyard.services.upkeep import startup
from tests.support.programs import TOKEN, wait_until

M = "/models/team/net"


class Api(httpx.Client):
    def __init__(self, url, token=TOKEN):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        super().__init__(base_url=f"{url}/api/v1", headers=headers, timeout=120, verify=False)
        self.url, self.token, self._others = url, token, []

    def send_files(self, path, files, headers=None, **query):
        """Bytes go as a raw body, and a dictionary of them as multipart."""
        if isinstance(files, bytes):
            return self.post(path, content=files, params=query, headers=headers)
        parts = [("file", item) for item in files.items()]
        return self.post(path, files=parts, params=query, headers=headers)

    def push(self, files, model=M, **options):
        return self.send_files(f"{model}/versions", files, **options)

    def publish(self, files, model=M, **options):
        response = self.push(files, model, **options)
        assert response.status_code == 201, response.text
        return response.json()

    def call(self, method, path, **body):
        response = self.request(method, path, json=body or None)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def user(self, name, role=None, namespace="team", kind="person", **token):
        """A client for a new user, who has a role in a namespace."""
        self.call("PUT", f"/users/{name}", kind=kind)
        if role:
            self.call("PUT", f"/namespaces/{namespace}")
            self.call("PUT", f"/namespaces/{namespace}/members/{name}", role=role)
        return self.with_token(self.call("POST", "/tokens", user=name, **token)["token"])

    def with_token(self, token):
        self._others.append(Api(self.url, token))
        return self._others[-1]

    def move(self, version, alias="prod", model=M, **body):
        return self.put(f"{model}/aliases/{alias}", json={"version": version, **body})

    def __exit__(self, *error):
        for other in self._others:
            other.close()
        super().__exit__(*error)

    def read(self, path, **query):
        response = self.get(path, params=query or None)
        assert response.status_code == 200, response.text
        return response.json()

    def items(self, path, **query):
        found = []
        for _ in range(10_000):
            page = self.read(path, **query)
            found += page["items"]
            if not page["next_cursor"]:
                return found
            query["cursor"] = page["next_cursor"]
        raise AssertionError("the list never ends")


class Registry(Api):
    ctx: Context

    def keys(self, prefix):
        return sorted(entry.key for entry in self.ctx.store.list(prefix))

    def stored_bytes(self):
        return sum(entry.size for entry in self.ctx.store.list("chunks/"))

    def count(self, table):
        with self.ctx.db.read() as db:
            return db.scalar(sa.select(sa.func.count()).select_from(table))

    def flip_byte(self, key, position=0):
        data = bytearray(self.ctx.store.get(key))
        data[position] ^= 1
        self.ctx.store.put(key, [bytes(data)])


@contextmanager
def running(settings):
    with closing(Context(settings)) as ctx:
        startup.prepare(ctx)
    app = create_app(settings)
    server = uvicorn.Server(
        uvicorn.Config(app, log_config=None, ws="none", http=WatchedProtocol, access_log=False)
    )
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        wait_until(lambda: server.started)
        try:
            with Registry(url) as registry:
                registry.ctx = app.state.context
                yield registry
        finally:
            server.should_exit = True
            thread.join(30)


@contextmanager
def raw_request(url, head, token=TOKEN):
    """A connection that has sent this text, with the usual headers in place of AUTH."""
    with socket.create_connection(("127.0.0.1", httpx.URL(url).port), timeout=20) as connection:
        connection.sendall(
            head.replace("AUTH", f"Host: x\r\nAuthorization: Bearer {token}").encode()
        )
        yield connection


def push_head(size, path=f"{M}/versions"):
    headers = f"AUTH\r\nContent-Length: {size}\r\nExpect: 100-continue"
    return f"POST /api/v1{path} HTTP/1.1\r\n{headers}\r\n\r\n"


def problem(response, status, code=None):
    """Check that the answer is this error, and give its detail."""
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    assert code in (None, response.json()["code"]), response.text
    return response.json()["detail"]
