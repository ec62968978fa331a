"""The client on a company's network: a slow link, a real proxy and a private authority."""

import os
import shutil
import socket
import subprocess

import pytest

from modelyard import errors, network
from modelyard.client import Client
from tests.client.test_ci import Runner
from tests.client.test_sessions import large
from tests.conftest import installed
from tests.support.corpus import contents, model_bytes, write
from tests.support.peers import Issuer, Receiver, SlowLink
from tests.support.programs import TOKEN, Program, find_program

HOST = "127.0.0.2"  # On loopback, but not one of the names that are never sent to a proxy.


class Listening(Program):
    host = "127.0.0.1"

    def ready(self):
        with socket.socket() as probe:
            return probe.connect_ex((self.host, self.port)) == 0


class Proxy(Listening):
    def __init__(self, password=None):
        self.program = find_program("tinyproxy")
        super().__init__()
        login = f"BasicAuth demo {password}" if password else ""
        (self.folder / "conf").write_text(f"Port {self.port}\nListen {self.host}\n{login}\n")

    def command(self):
        return [self.program, "-d", "-c", "conf"]


class Site(Listening):
    """nginx before a server, with a certificate from an authority of its own."""

    host = HOST

    def __init__(self, upstream, tls=True):
        self.program = find_program("nginx")
        super().__init__()
        self.folder.chmod(0o755)
        self.url, self.authority = f"http{'s' * tls}://{HOST}:{self.port}", self.folder / "ca.pem"
        make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1"
        for more in (
            "-subj /CN=Private -keyout ca.key -out ca.pem",
            "-subj /CN=site -keyout site.key -out site.pem -CA ca.pem -CAkey ca.key "
            f"-addext subjectAltName=IP:{HOST} -addext basicConstraints=CA:FALSE",
        ):
            subprocess.run(f"{make} {more}".split(), cwd=self.folder, check=True)
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        (self.folder / "nginx.conf").write_text(
            "daemon off; pid pid; events {} http { access_log off; client_max_body_size 0; "
            + "".join(f"{kind}_temp_path {kind};" for kind in kinds)
            + f"server {{ listen {HOST}:{self.port} {'ssl' * tls}; ssl_certificate site.pem; "
            f"ssl_certificate_key site.key; location / {{ proxy_pass {upstream}; }} }} }}"
        )

    def command(self):
        return [self.program, "-p", self.folder, "-c", "nginx.conf", "-e", "stderr"]


@pytest.fixture(autouse=True)
def _plain_network(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.endswith(("_CA_BUNDLE", "CERT_FILE")):
            monkeypatch.delenv(name)


def models(url):
    with Client(url, TOKEN) as client:
        return list(client.models())


@pytest.mark.parametrize("tls", [True, False])
def test_a_push_and_a_pull_through_a_proxy_with_a_password(local, tmp_path, monkeypatch, tls):
    files, variable = large(10), "HTTPS_PROXY" if tls else "http_proxy"
    with installed(lambda: Proxy("pass-word")) as proxy, Site(local.url, tls) as site:
        monkeypatch.setenv("SSL_CERT_FILE", str(site.authority))
        monkeypatch.setenv(variable, f"http://demo:wrong@127.0.0.1:{proxy.port}")
        with pytest.raises(errors.ModelyardError, match=r"proxy.*40[17]") as raised:
            models(site.url)
        assert "wrong" not in raised.value.detail
        monkeypatch.setenv(variable, f"demo:pass%2Dword@127.0.0.1:{proxy.port}")
        with Client(site.url, TOKEN) as client:
            client.push("team/net", write(tmp_path / "in", files))
            shutil.rmtree(tmp_path / "in")
            client.pull("team/net", tmp_path / "out")
    assert contents(tmp_path / "out") == files


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"])
def test_a_private_authority_is_trusted_only_when_named(local, monkeypatch, variable):
    with installed(lambda: Site(local.url)) as site:
        with pytest.raises(errors.Unavailable, match="SSL_CERT_FILE") as raised:
            models(site.url)
        assert raised.value.lasting
        monkeypatch.setenv(variable, str(site.authority))
        assert models(site.url) == []
        monkeypatch.setenv(variable, "absent.pem")
        with pytest.raises(errors.InvalidSetup, match=variable):
            models(site.url)


def test_no_proxy_takes_a_range_of_addresses(local, monkeypatch):
    with installed(lambda: Proxy("secret")) as proxy, Site(local.url, tls=False) as site:
        monkeypatch.setenv("http_proxy", f"localhost:{proxy.port}")
        with pytest.raises(errors.ModelyardError, match="407"):
            models(site.url)
        monkeypatch.setenv("NO_PROXY", "example.com, 127.0.0.0/8")
        assert models(site.url) == []


@pytest.mark.parametrize("proxy", ["socks5://127.0.0.1:1", "http://me:pa/ss@127.0.0.1:1"])
def test_a_proxy_that_cannot_be_used_is_named_without_its_password(local, monkeypatch, proxy):
    monkeypatch.setenv("http_proxy", proxy)
    with pytest.raises(errors.InvalidSetup, match="must be written as") as raised:
        models(local.url.replace("127.0.0.1", HOST))
    assert "pa/ss" not in raised.value.detail


def test_githubs_token_is_fetched_through_the_proxy(shell, monkeypatch):
    shell.publish(model_bytes("mlp"))
    monkeypatch.delenv("MODELYARD_TOKEN")
    with (
        Issuer() as issuer,
        Runner(issuer.trusted_by(shell)) as runner,
        installed(Proxy) as proxy,
        Site(runner.url) as site,
    ):
        monkeypatch.setenv("https_proxy", proxy.url)
        monkeypatch.setenv("SSL_CERT_FILE", str(site.authority))
        monkeypatch.setenv("ACTIONS_ID_TOKEN_REQUEST_URL", f"{site.url}/token?api-version=2")
        monkeypatch.setenv("ACTIONS_ID_TOKEN_REQUEST_TOKEN", "request-token")
        assert Client().resolve("team/net").number == 1
        assert f"CONNECT {HOST}:{site.port}" in proxy.log()


def test_sending_times_out_on_a_stall_and_not_on_size(monkeypatch):
    monkeypatch.setattr(network, "CONNECT_SECONDS", 1)
    monkeypatch.setattr(network, "SEND_SECONDS", 1)
    body = bytes(24 << 20)
    with Receiver() as receiver:
        port = int(receiver.url.rpartition(":")[2])
        with SlowLink(port, stall=0, pause=0.006) as link:  # The whole takes over 2 s.
            assert network.Network().request("POST", link.url, body).status == 200
        with SlowLink(port, stall=3, pause=0) as link, pytest.raises(network.NoAnswer):
            network.Network().request("POST", link.url, body)
    assert receiver.requests[0][1] == body
