"""The least that a transfer can take here: only the work that Modelyard's promises require.

This server hashes, stores, flushes and verifies, with every step overlapped. It has no framework,
no access control and no validation, and its chunks ignore the tensors.
"""

import hashlib
import os
import secrets
import threading
from collections import defaultdict, deque
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
from blake3 import blake3

from benchmarks.contenders import curl
from modelyard import formats
from modelyard.catalog.database import Database
from modelyard.domain.chunks import CHUNK_SIZE
from modelyard.formats import cutting
from modelyard.runtime import tuning
from modelyard.runtime.pools import Pool
from modelyard.store.blobs import open_store


class Floor:
    def __init__(self, folder, database=None, store=None, s3=()):
        os.environ.update(s3)
        tuning.share_heap()
        self.store = open_store(store or str(folder / "floor"))
        self.db = Database(database or f"sqlite:///{folder}/floor.db")
        with self.db.read() as db:
            db.exec_driver_sql("PRAGMA journal_mode = WAL" if self.db.is_sqlite else "SELECT 1")
            db.exec_driver_sql("CREATE TABLE steps (step INTEGER)")
        self.pool, self.http = Pool(8, "floor"), httpx.Client()
        self.buffers = [memoryview(bytearray(CHUNK_SIZE)) for _ in range(8)]
        self.files, self.sizes = defaultdict(list), {}

    def __enter__(self):
        floor = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

            def answer(self, size):
                self.send_response_only(200)
                self.send_header("Content-Length", str(size))
                self.end_headers()

            def do_PUT(self):
                floor.receive(self.path, self.rfile, int(self.headers["Content-Length"]))
                self.answer(0)

            def do_GET(self):
                self.answer(floor.sizes[self.path])
                self.wfile.writelines(floor.read(floor.files[self.path]))

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.server.shutdown()
        self.db.close()

    def commit(self):
        with self.db.write() as tx:
            tx.exec_driver_sql("INSERT INTO steps VALUES (1)")

    def receive(self, path, body, size):
        """In the order of a crash-safe push: leases, chunks, number, manifest, version."""
        hashers = [hashlib.sha256(), *([hashlib.md5()] if path.endswith(".weights") else [])]
        lanes, running, self.sizes[path] = [ThreadPoolExecutor(1) for _ in hashers], deque(), size

        def put(data):
            self.store.put(key := f"{path[1:]}/{blake3(data).hexdigest()}", [data], cache=False)
            return key

        def wait():
            self.files[path].append([work.result() for work in running.popleft()][-1])

        self.commit()
        for index, start in enumerate(range(0, size, CHUNK_SIZE)):
            if len(running) == len(self.buffers):
                wait()
            data = self.buffers[index % len(self.buffers)][: size - start]
            body.readinto(data)
            hashing = [lane.submit(h.update, data) for lane, h in zip(lanes, hashers, strict=True)]
            running.append([*hashing, self.pool.submit(put, data)])
        while running:
            wait()
        self.commit()
        self.store.create(f"{path[1:]}/manifest", "\n".join(self.files[path]).encode())
        self.commit()

    def read(self, keys):
        def get(key):
            if blake3(data := self.store.get(key)).hexdigest() != key.rpartition("/")[2]:
                raise RuntimeError(f"{key} is damaged")
            return data

        return self.pool.ahead(get, keys, 4)

    def fresh_name(self):
        return secrets.token_hex(8)

    def push(self, name, *paths):
        for path in sorted(paths, key=os.path.getsize):
            curl("-T", path, f"{self.url}/{name}/{path.name}", expect=path.stat().st_size)

    def push_small(self, name, data):
        self.http.put(f"{self.url}/{name}/{self.fresh_name()}", content=data).raise_for_status()

    def pull(self, name, path):
        curl(f"{self.url}/{name}/{path.name}", expect=path.stat().st_size)

    def client_push(self, name, path):
        """With no HTTP at all: cut the file, store what is new, and read all back to hash it."""
        files = [formats.File.open(path)]
        parts = cutting.plan(files, formats.inspect(files)).parts
        chunks = {f"{name}/{digest}": found for digest, found in parts.items()}
        new = [key for key in chunks if key not in self.files[name]]
        list(self.pool.map(self.store.put, new, map(chunks.get, new)))
        self.files[name], sha256 = list(chunks), hashlib.sha256()
        for data in self.read(self.files[name]):
            sha256.update(data)
