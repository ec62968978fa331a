"""The program that `limited` runs. It imports nothing of Modelyard, so that it starts quickly."""

import io
import runpy
import signal
import struct
import sys
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

IDLE_SECONDS = 30  # Then a process ends, and so gives its memory back.
MEMORY_BYTES = 2 << 30

ANSWER = b"answer"  # The message that comes before one. Any other asks for a range of the source.
RANGE = "<QQ"


class Source(io.RawIOBase):
    """A file whose bytes the other process has."""

    def __init__(self, pipe: Connection, size: int) -> None:
        self._pipe, self._size, self._position = pipe, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        self._pipe.send_bytes(struct.pack(RANGE, self._position, self._position + len(buffer)))
        count = self._pipe.recv_bytes_into(buffer)
        self._position += count
        return count


def main(script: str, descriptor: str) -> None:
    import resource

    with suppress(ValueError):  # macOS has no such limit.
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    answer = runpy.run_path(script)["answer"]
    with Connection(int(descriptor)) as pipe:
        while pipe.poll(IDLE_SECONDS):
            size, seconds = map(int, pipe.recv_bytes().split())
            source = io.BufferedReader(Source(pipe, size))
            request = pipe.recv_bytes()
            signal.alarm(seconds)  # Ends the process, also inside native code.
            for each in answer(request, source):
                pipe.send_bytes(ANSWER)
                pipe.send_bytes(each)
                signal.alarm(seconds)
            signal.alarm(0)


if __name__ == "__main__":
    main(*sys.argv[2:])
