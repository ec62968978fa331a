"""Upload sessions: a push in many requests, which sends only the chunks that are new."""

import secrets
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from typing import Any, NamedTuple

from modelyard.client.chunks import Sender
from modelyard.client.transport import PARALLEL, Transport
from modelyard.domain.sessions import Commit, Layout, Upload
from modelyard.domain.versions import Version
from modelyard.errors import DamagedData, ModelyardError, QuotaExceeded, StorageFull, TooLarge

Progress = Callable[[int, int], object]
"""Told how many bytes have moved, and how many must, as they are before packing."""

_ROUNDS = 3


class Pushed(NamedTuple):
    version: Version
    created: bool
    """False if the push repeated an earlier one."""
    sent: int
    """Bytes that crossed the network."""


def key_header(key: str | None) -> dict[str, str]:
    """With a key, a request that is repeated after a lost answer makes no second version."""
    return {"Idempotency-Key": key or secrets.token_hex(16)}


def upload(
    http: Transport,
    model_path: str,
    layout: Layout,
    texts: Mapping[str, Any],
    key: str | None,
    read_chunk: Callable[[str], bytes],
    progress: Progress,
    before_commit: Callable[[], object] = lambda: None,
    sender: Sender | None = None,
) -> Pushed:
    request, headers = {"layout": layout, "options": texts}, key_header(key)
    sender, sent, done, rounds = sender or Sender(http), 0, 0, 0

    def send(path: str, digest: str) -> int:
        return sender.send(path, digest, read_chunk(digest))

    while True:
        rounds += 1
        session = http.call(
            Upload, "POST", f"{model_path}/uploads", None, request, headers, repeatable=True
        )
        path = f"{model_path}/uploads/{session.id}"
        total = done + sum(layout.chunks[digest] for digest in session.missing)
        pool = ThreadPoolExecutor(PARALLEL)
        try:
            try:
                progress(done, total)
                sending = {pool.submit(send, path, digest): digest for digest in session.missing}
                for each in as_completed(sending):
                    sent += each.result()
                    progress(done := done + layout.chunks[sending[each]], total)
            finally:
                pool.shutdown(cancel_futures=True)
            before_commit()
            return _commit(http, path, sent)
        except (ModelyardError, OSError) as error:
            if rounds < _ROUNDS and _calls_for_new_session(error):
                continue
            if _is_final(error):
                with suppress(ModelyardError):  # The session expires in any case.
                    http.send("DELETE", path)
            raise


def _calls_for_new_session(error: ModelyardError | OSError) -> bool:
    """Chunks that the server thought it had were damaged, or the session has expired."""
    return isinstance(error, DamagedData) or (
        isinstance(error, ModelyardError) and error.facts.get("missing") in ("upload", "chunk")
    )


def _is_final(error: ModelyardError | OSError) -> bool:
    """After an outage, a taken label or a gate's refusal, the next try wants the chunks."""
    return isinstance(error, OSError | StorageFull | QuotaExceeded | TooLarge) or (
        "changed" in error.facts
    )


def _commit(http: Transport, path: str, sent: int) -> Pushed:
    while True:  # The server waits a while before it answers that it is still at work.
        commit = http.call(Commit, "POST", f"{path}/commit", repeatable=True)
        if commit.version:
            return Pushed(commit.version, commit.created, sent)
