"""Times jobs at a usual size and at ten times that, and reads under load."""

import argparse
import json
import statistics
import struct
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from threading import Event

import numpy as np
import psutil

from benchmarks import models
from benchmarks.contenders import Modelyard, rate
from benchmarks.timing import heading, median, ms, row, seconds
from modelyard.domain.paging import Window
from tests.support.programs import Minio, Postgres


def fetch(server, path):
    return median(lambda: server.http.get(server.url + path).raise_for_status(), 3)


@contextmanager
def peak_memory(server, found):
    """A worker's own memory. The pages of a mapped file are the system's to drop."""
    workers, done = psutil.Process(server.process.pid).children(), Event()

    def watch():
        peak = 0
        while not done.wait(0.02):
            peak = max(peak, *(m.rss - m.shared for m in (w.memory_info() for w in workers)))
        return peak

    with ThreadPoolExecutor(1) as pool:
        watching = pool.submit(watch)
        try:
            yield
        finally:
            done.set()
    found["peak memory of a worker"] = f"{watching.result() / 1e6:.0f} MB"


def size(server, folder, times):
    """500 MB, 5 GB"""
    count, path, random = 125_000_000, folder / "model.safetensors", np.random.default_rng(0)
    tensor = {"dtype": "F32", "shape": [count]}
    spans = ([4 * count * n, 4 * count * (n + 1)] for n in range(times))
    header = json.dumps({f"w{n}": tensor | {"data_offsets": at} for n, at in enumerate(spans)})
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(header)) + header.encode())
        for _ in range(10 * times):
            file.write(random.random(count // 10, np.float32))
    name, found = server.fresh_name(), {}
    with peak_memory(server, found):
        found["push by the client"] = seconds(partial(server.client_push, name, path))
        found["push by curl"] = seconds(partial(server.push, server.fresh_name(), path))
        found["pull"] = seconds(partial(server.pull, name, path))
    return found


def layers(server, folder, times):
    """5,000 layers, 50,000"""
    (path,), name = models.write(folder, "BigDL", 2, 2500 * times), server.fresh_name()
    found = {"push": seconds(partial(server.push, name, path))}
    version = f"/models/{name}/versions/1"
    found["diff"] = seconds(partial(server.client.diff, f"{name}@1", "1"))
    return found | {"page": fetch(server, version), "graph": fetch(server, f"{version}/graph")}


def files(server, folder, times):
    """500 files, 5,000"""
    models.write(folder / "in", "BigDL", 86, 3)
    for number in range(500 * times - 1):
        (folder / f"in/{number}.txt").write_text(f"{number}\n" * 500)
    name = server.fresh_name()
    return {
        "push": seconds(partial(server.client_push, name, folder / "in")),
        "pull": seconds(partial(server.client_pull, name, folder / "out")),
        "page": fetch(server, f"/models/{name}/versions/1"),
    }


def versions(server, folder, times):
    """100,000 versions, a million; 10,000 to a model"""
    server.seed(10 * times, 10_000)
    deep = Window(1).page([[500, 0]] * 2, tuple, list).next_cursor
    oldest = Window(1).page([[200]] * 2, tuple, list).next_cursor
    return {
        "resolve": fetch(server, "/api/v1/models/seed/m000003/versions/prod"),
        "search, 100 match": fetch(server, "/api/v1/versions?tag=batch=b7"),
        "search, all match": fetch(server, "/api/v1/versions?tag=stage=trained"),
        "search, a last page": fetch(server, f"/api/v1/versions?tag=stage=trained&cursor={deep}"),
        "search, two halves with none in common": fetch(
            server, "/api/v1/versions?layer_type=kind0&layer_type=kind1"
        ),
        "all by size": fetch(server, "/api/v1/versions?sort=-size"),
        "versions, a last page": fetch(
            server, f"/api/v1/models/seed/m000003/versions?cursor={oldest}"
        ),
        "home page": fetch(server, "/"),
        "model's page": fetch(server, "/models/seed/m000003"),
        "storage used": fetch(server, "/usage"),
    }


def growth(job):
    sides = []
    for times in (1, 10):
        with Modelyard(2) as server, tempfile.TemporaryDirectory() as folder:
            sides.append(job(server, Path(folder), times))
    for title in sides[0]:
        cells = (each[title] for each in sides)
        row(job.__doc__, title, *(ms(cell) if isinstance(cell, float) else cell for cell in cells))


def under_load():
    with Postgres() as sql, Minio() as s3, tempfile.TemporaryDirectory() as folder:
        places = sql.new_database(), s3.new_store(), s3.client_settings
        (path,) = models.write(Path(folder), "BigDL", 4096, 4)
        with Modelyard(1, *places) as one, ThreadPoolExecutor(8) as pool:
            one.seed(1, 1)

            def resolve():
                return seconds(lambda: one.http.get(one.alias_url).raise_for_status())

            idle, busy = [resolve() for _ in range(300)], []
            pushes = [pool.submit(one.push, one.fresh_name(), path) for _ in range(8)]
            while not all(push.done() for push in pushes):
                busy.append(resolve())
            for push in pushes:
                push.result()
            heading("Resolving an alias, on one worker", "Median", "99th percentile")
            for title, found in (("Idle", idle), ("During eight pushes of 268 MB", busy)):
                row(title, ms(statistics.median(found)), ms(statistics.quantiles(found, n=100)[-1]))
            alone = rate(one)
            with Modelyard(1, *places) as other:
                both = sum(pool.map(rate, (one, other)))
            print(f"\nOne replica resolves {alone:,.0f} a second, and two {both:,.0f}.")


def main():
    jobs = {job.__name__: job for job in (size, layers, files, versions)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=[*jobs, "load"], default=[*jobs, "load"])
    heading("Sizes", "Job", "Usual", "Ten times")
    for part in parser.parse_args().parts:
        growth(jobs[part]) if part in jobs else under_load()


if __name__ == "__main__":
    main()
