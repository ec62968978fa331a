import pytest

from modelyard.client import Client
from tests.support.programs import TOKEN
from tests.support.wire import Relay


@pytest.fixture
def relay(registry):
    with Relay(registry.url) as running:
        yield running


@pytest.fixture
def client(relay):
    with Client(relay.url, TOKEN, attempts=1) as connected:
        yield connected


@pytest.fixture
def shell(local, monkeypatch, tmp_path):
    """The environment of someone who has a token, in an empty folder."""
    monkeypatch.setenv("MODELYARD_URL", local.url)
    monkeypatch.setenv("MODELYARD_TOKEN", TOKEN)
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    return local
