"""The onnx package's checker and shape inference, run in a process of their own.

They are C++ that holds the GIL, and a malformed model can crash them or keep them busy.
"""

import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

from modelyard.errors import Unavailable

_REUSE_SECONDS = 20  # Less than a process waits for work.
_UNANSWERED = [b"it crashed or ran out of time", b"it crashed or ran out of time", b"", b""]


class Outcome(NamedTuple):
    error: str
    """The checker's, or empty."""
    complaint: str
    """That of strict shape inference, or empty."""
    graph: bytes
    """With the shapes that could be inferred."""


class _Process:
    def __init__(self) -> None:
        ours, theirs = socket.socketpair()
        script = Path(__file__).with_name("checker_process.py")
        with theirs:
            self.child = subprocess.Popen(
                [sys.executable, "-P", script, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # Each would reserve memory.
                stdin=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
        self.pipe = Connection(ours.detach())
        self.last_used = time.monotonic()

    @property
    def usable(self) -> bool:
        return self.child.poll() is None and time.monotonic() - self.last_used < _REUSE_SECONDS

    def end(self) -> None:
        self.pipe.close()
        self.child.kill()
        self.child.wait()


_idle: list[_Process] = []
_slots = threading.Semaphore(2)


def prepare() -> None:
    """Have a process start up while the caller does other work."""
    if _slots.acquire(blocking=False):
        try:
            _idle.append(_take())
        finally:
            _slots.release()


def check(model: bytes) -> Outcome:
    answers: list[bytes] = []
    with _slots:
        process = _take()
        with suppress(EOFError, OSError):
            process.pipe.send_bytes(model)
            while len(answers) < len(_UNANSWERED):
                answers.append(process.pipe.recv_bytes())
        if len(answers) == len(_UNANSWERED):
            process.last_used = time.monotonic()
            _idle.append(process)
        else:
            status = process.child.wait()
            process.end()
            if status >= 0 or status in (-9, -15):  # Not the model's doing.
                raise Unavailable(f"the ONNX checker ended with status {status}; try again")
    error, complaint, graph, more = answers + _UNANSWERED[len(answers) :]
    return Outcome(_short(error), _short(complaint), graph + more)  # Protobuf merges them.


def _take() -> _Process:
    with suppress(IndexError):
        while not (process := _idle.pop()).usable:
            process.end()
        return process
    return _Process()


def _short(message: bytes) -> str:
    return " ".join(message[:600].decode(errors="replace").split())
