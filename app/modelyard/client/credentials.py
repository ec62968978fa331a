"""Which server to call, and with which token. A saved token goes only to its own server."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from modelyard.disk import write_privately
from modelyard.errors import InvalidSetup

DEFAULT_URL = "http://127.0.0.1:8000"


def _folder(variable: str, default: str) -> Path:
    # Unlike Path's, this does not raise for a user without a home.
    return Path(os.environ.get(variable) or os.path.expanduser(default), "modelyard")  # noqa: PTH111


def login_file() -> Path:
    return _folder("XDG_CONFIG_HOME", "~/.config") / "logins.json"


def state_folder() -> Path:
    return _folder("XDG_STATE_HOME", "~/.local/state")


def resolve(url: str | None, token: str | None) -> tuple[str, str | None]:
    """The arguments, then the environment, then the last login, then a server on this machine."""
    url, token = url or os.environ.get("MODELYARD_URL"), token or os.environ.get("MODELYARD_TOKEN")
    url = normalize(url or next(reversed(_local_servers() | _logins()), DEFAULT_URL))
    token = token or saved_token(url)
    return url, token and token.strip()


def saved_token(url: str) -> str | None:
    """That of a login, or of a server on this machine, for exactly this normalized URL."""
    known = _local_servers() | _logins()
    token = known.get(url) or known.get(url.replace("//localhost:", "//127.0.0.1:"))
    return token and token.strip()


def normalize(url: str) -> str:
    url = url.strip().rstrip("/").removesuffix("/api/v1")
    local = url.startswith(("localhost", "127.", "[::1]"))
    return url if "://" in url else f"{'http' if local else 'https'}://{url}"


def save_login(url: str, token: str) -> None:
    logins = {known: secret for known, secret in _logins().items() if known != url}
    write_privately(login_file(), json.dumps(logins | {url: token}, indent=2))


def _logins() -> dict[str, str]:
    try:
        return dict(json.loads(login_file().read_text() or "{}"))
    except FileNotFoundError:
        return {}
    except (ValueError, TypeError):
        raise InvalidSetup(f"{login_file()} is damaged; delete it and log in again") from None


def _local_servers() -> dict[str, str]:
    found = {}
    for note in sorted(state_folder().glob("server-*.json"), key=os.path.getmtime):
        with suppress(OSError, ValueError):
            url, token_file, process = json.loads(note.read_text())
            os.kill(process, 0)  # If it has died, the port may be a stranger's by now.
            found[url] = Path(token_file).read_text()
    return found


@contextmanager
def announcing(url: str, port: int, token_file: Path) -> Iterator[None]:
    """While a server runs, let its owner's commands on this machine find it."""
    note = None
    with suppress(OSError):  # A container may have no home folder.
        note = state_folder() / f"server-{port}.json"
        write_privately(note, json.dumps([url, str(token_file.absolute()), os.getpid()]))
    try:
        yield
    finally:
        if note:
            with suppress(OSError):
                note.unlink()
