"""A relay on loopback that counts the bytes between a client and a server, and can cut them off."""

import socket
import socketserver
import threading
from contextlib import suppress
from urllib.parse import urlsplit


class Relay:
    def __init__(self, url):
        self.target = urlsplit(url)
        self._lock = threading.Lock()
        self.reset()

    def reset(self, limit=None):
        """Past `limit` bytes in either direction, every connection is dropped."""
        self.moved, self.limit = {"up": 0, "down": 0}, limit

    def _pump(self, source, sink, direction):
        with suppress(OSError):
            while data := source.recv(1 << 18):
                with self._lock:
                    if self.limit and max(self.moved.values()) > self.limit:
                        break
                    self.moved[direction] += len(data)
                sink.sendall(data)
        for end in (source, sink):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        def handle(near, *_):
            with socket.create_connection((self.target.hostname, self.target.port)) as far:
                for end in (near, far):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                back = threading.Thread(target=self._pump, args=(far, near, "down"), daemon=True)
                back.start()
                self._pump(near, far, "up")
                back.join()

        self._server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), handle)
        self._server.daemon_threads = True
        self.url = f"http://127.0.0.1:{self._server.server_address[1]}{self.target.path}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
