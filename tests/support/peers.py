"""An OIDC issuer, a webhook receiver and a slow link, on loopback."""

import base64
import hashlib
import json
import secrets
import socket
import socketserver
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode

import jwt
from cryptography.hazmat.primitives.asymmetric import ec


class Peer:
    """`answer(path, headers, body)` gives a status, headers and something to send as JSON."""

    def __enter__(self):
        peer = self

        class Handler(BaseHTTPRequestHandler):
            def handle_any(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                status, headers, value = peer.answer(self.path, self.headers, body)
                data = json.dumps(value).encode()
                self.send_response(status)
                for name, text in {"Content-Length": len(data), **headers}.items():
                    self.send_header(name, str(text))
                self.end_headers()
                self.wfile.write(data)

            do_GET = do_POST = handle_any

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class Receiver(Peer):
    def __init__(self):
        self.requests, self.status, self.headers = [], 200, {}

    def answer(self, path, headers, body):
        self.requests.append((dict(headers), body))
        return self.status, self.headers, None


class SlowLink(socketserver.ThreadingTCPServer):
    """Leads to a port. On the way there it pauses after each 64 KiB, and stalls once."""

    daemon_threads = True

    def __init__(self, port, stall, pause):
        super().__init__(("127.0.0.1", 0), None)
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self._port, self._stall, self._pause = port, stall, pause
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def finish_request(self, near, _):
        with socket.create_connection(("127.0.0.1", self._port)) as far:
            threading.Thread(target=self._carry, args=(far, near, 0, 0), daemon=True).start()
            self._carry(near, far, self._stall, self._pause)

    def _carry(self, source, target, stall, pause):
        carried = 0
        with suppress(OSError):
            while data := source.recv(1 << 16):
                target.sendall(data)
                carried += len(data)
                time.sleep(pause * len(data) / (1 << 16))
                if carried > 1 << 18:
                    time.sleep(stall)
                    stall = 0

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Issuer(Peer):
    def __init__(self):
        self.rotate()

    def rotate(self):
        self.key, self.key_id = ec.generate_private_key(ec.SECP256R1()), secrets.token_hex(4)

    def token(self, **claims):
        usual = {"iss": self.url, "aud": "modelyard", "sub": "job", "exp": int(time.time()) + 300}
        usual |= {"jti": secrets.token_hex(8), "repository": "acme/net", "ref": "refs/heads/main"}
        return jwt.encode(usual | claims, self.key, "ES256", {"kid": self.key_id})

    def answer(self, path, headers, body):
        if path == "/keys":
            key = jwt.algorithms.ECAlgorithm.to_jwk(self.key.public_key(), as_dict=True)
            return 200, {}, {"keys": [key | {"kid": self.key_id}]}
        return 200, {}, {"issuer": self.url, "jwks_uri": f"{self.url}/keys"}

    def trusted_by(self, api, **rule):
        api.call("PUT", "/namespaces/team")
        api.call("PUT", "/issuers/ci", url=self.url)
        claims = {"repository": "acme/net", "ref": "refs/heads/*"}
        api.call(
            "PUT", "/namespaces/team/trust-rules/main", **{"issuer": "ci", "claims": claims} | rule
        )
        return self


class IdentityProvider(Issuer):
    """Signs in whoever comes, with the claims in `person`, and those in `info` at /userinfo."""

    info = None

    def answer(self, path, headers, body):
        route, _, query = path.partition("?")
        if route == "/authorize":
            self.asked = dict(parse_qsl(query))
            back = urlencode({"code": "granted", "state": self.asked["state"]})
            return 302, {"Location": f"{self.asked['redirect_uri']}?{back}"}, None
        if route == "/token":
            verifier = dict(parse_qsl(body.decode()))["code_verifier"].encode()
            challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier).digest()).rstrip(b"=")
            if challenge.decode() != self.asked["code_challenge"]:
                return 400, {}, {"error": "invalid_grant"}
            token = self.token(**{"nonce": self.asked["nonce"]} | self.person)
            return 200, {}, {"access_token": "x", "token_type": "Bearer", "id_token": token}
        if route == "/userinfo":
            return (200, {}, self.info) if self.info else (403, {}, None)
        endpoints = {"authorization_endpoint": "/authorize", "token_endpoint": "/token"}
        endpoints["userinfo_endpoint"] = "/userinfo"
        found = super().answer(path, headers, body)[2]
        return 200, {}, found | {name: self.url + at for name, at in endpoints.items()}
