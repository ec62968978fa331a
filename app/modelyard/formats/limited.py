"""Runs native parsers in processes of their own, with limits on time and memory.

They hold the GIL, and a malformed file can crash them or keep them busy. A parser is a script with
a function `answer(request, source)`, which yields its answers as bytes.
"""

import os
import socket
import struct
import subprocess
import sys
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

from modelyard.errors import Unavailable
from modelyard.formats.limited_process import ANSWER, IDLE_SECONDS, RANGE

_REUSE_SECONDS = IDLE_SECONDS - 10
# Neither the working folder nor this one may be searched for modules.
_START = "import sys; sys.path[:] = filter(None, sys.path); import runpy; runpy.run_path(sys.argv[1], run_name='__main__')"  # noqa: E501


class _Process:
    def __init__(self, script: Path) -> None:
        ours, theirs = socket.socketpair()
        runner = Path(__file__).with_name("limited_process.py")
        with theirs:
            self.child = subprocess.Popen(
                [sys.executable, "-c", _START, runner, script, str(theirs.fileno())],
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


class Parser:
    def __init__(self, title: str, script: Path) -> None:
        self._title, self._script = title, script
        self.seconds = 60
        """For each answer."""
        self._idle: list[_Process] = []
        self._slots = threading.Semaphore(2)

    def prepare(self) -> None:
        """Have a process start up while the caller does other work."""
        if self._slots.acquire(blocking=False):
            try:
                self._idle.append(self._take())
            finally:
                self._slots.release()

    def ask(self, request: bytes, count: int, source: bytes | memoryview = b"") -> list[bytes]:
        """Its answers: fewer than `count` if it crashed or ran out of time.

        The parser reads `source` as a file, and is sent only the parts that it reads.
        """
        answers: list[bytes] = []
        with self._slots:
            process = self._take()
            with suppress(EOFError, OSError):
                process.pipe.send_bytes(f"{len(source)} {self.seconds}".encode())
                process.pipe.send_bytes(request)
                while len(answers) < count:
                    if (message := process.pipe.recv_bytes()) == ANSWER:
                        answers.append(process.pipe.recv_bytes())
                    else:
                        start, end = struct.unpack(RANGE, message)
                        process.pipe.send_bytes(source[start:end])
            if len(answers) == count:
                process.last_used = time.monotonic()
                self._idle.append(process)
            else:
                process.pipe.close()
                status = process.child.wait()
                if status >= 0 or status in (-9, -15):  # Not the file's doing.
                    raise Unavailable(f"{self._title} ended with status {status}; try again")
        return answers

    def _take(self) -> _Process:
        with suppress(IndexError):
            while not (process := self._idle.pop()).usable:
                process.end()
            return process
        return _Process(self._script)
