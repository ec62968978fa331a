"""Keeps a folder at the version that an alias names.

The folder is a link to a complete version, beside it under a hidden name. Replacing a link is one
step, so a path through it never leads to half a version.
"""

import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from modelyard.client.files import Notify
from modelyard.client.pull import Pulled, pull
from modelyard.client.sessions import Progress
from modelyard.client.transport import Transport
from modelyard.disk import flush_folder, locking
from modelyard.domain.versions import Version
from modelyard.errors import Conflict, ModelyardError, TooManyRequests, Unavailable


def watch(
    http: Transport,
    resolve: Callable[[], Version],
    link: Path,
    interval: float,
    progress: Progress,
    notify: Notify,
) -> Iterator[Pulled]:
    versions = _prepare(link)
    current, trouble = None, None
    while True:
        try:
            version = resolve()
            pulled = (
                None if version.id == current else _switch(http, version, link, versions, progress)
            )
        except (ModelyardError, OSError) as error:
            # At the start it is a mistake, such as a misspelt alias. Later it may well pass.
            if current is None and not isinstance(error, Unavailable | TooManyRequests):
                raise
            if str(error) != trouble:
                notify(f"Warning: {link} stays as it is for now: {error}")
            trouble = str(error)
        else:
            current, trouble = version.id, None
            if pulled:
                yield pulled
        time.sleep(interval)


def _prepare(link: Path) -> Path:
    """Gives the folder that holds the versions."""
    versions = link.parent / f".{link.name}.versions"
    if link.name not in ("", "..") and not link.is_symlink():
        with suppress(OSError):
            link.rmdir()  # An empty folder is as good as none.
    if link.readlink().parent != Path(versions.name) if link.is_symlink() else link.exists():
        raise Conflict(f"{link} is there already; name a new folder, which will be a link")
    versions.mkdir(parents=True, exist_ok=True)
    return versions


def _switch(
    http: Transport, version: Version, link: Path, versions: Path, progress: Progress
) -> Pulled:
    with locking(versions):
        old, new = link.resolve(), versions / f"{version.number}-{version.id[:8]}"
        earlier = {p.relative_to(old).as_posix(): p for p in old.rglob("*") if p.is_file()}
        pulled = pull(http, version, new, progress, force=True, earlier=earlier)
        if new.resolve() != old:
            flush_folder(versions)
            (pending := versions / "link").unlink(missing_ok=True)
            pending.symlink_to(Path(versions.name, new.name), target_is_directory=True)
            pending.replace(link)
            flush_folder(link.parent)
            # The version before stays, for a program that is still loading it, and a rollback.
            for other in versions.iterdir():
                if other.is_dir() and other.resolve() not in (old, new.resolve()):
                    shutil.rmtree(other, ignore_errors=True)
        return pulled._replace(folder=link)
