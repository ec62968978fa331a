"""Runs the costliest legal requests at once against one worker, while another user works.

Fails if the worker's memory passes the cap, if it ends, if anything gets a 5xx that it should not,
or if resolving an alias takes too long. The cap is kept by watching the worker, on Linux.
"""

import argparse
import multiprocessing
import shutil
import statistics
import struct
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import httpx
import numpy as np
import psutil
import safetensors.numpy

from benchmarks.timing import heading, ms, row
from tests.support.programs import Server
from tests.support.registry import Api, push_head, raw_request

CAP = 1500 * 10**6
SLOWEST_RESOLVE = 0.25
DEADLINE = 900
SPARE_DISK = 12 << 30
OWN = "/models/other/net"
JSON = {"Content-Type": "application/json"}


def safetensors_file(header, values=b""):
    return struct.pack("<Q", len(header)) + header + values


def many_tensors(count, seed):
    entries = (
        f'"l{n // 3}.w{n % 3}":{{"dtype":"F32","shape":[1],"data_offsets":[{4 * n},{4 * n + 4}]}}'
        for n in range(count)
    )
    values = np.random.default_rng(seed).random(count, np.float32)
    return safetensors_file(f"{{{','.join(entries)}}}".encode(), values.tobytes())


def one_tensor(count, seed=0):
    return safetensors.numpy.save({"w": np.random.default_rng(seed).random(count, np.float32)})


def at_once(count, request):
    with ThreadPoolExecutor(count) as pool:
        return [each.status_code for each in pool.map(request, range(count))]


def status_of(connection):
    """Of the answer that has begun on a connection, if one has."""
    connection.setblocking(False)
    with suppress(OSError):
        if head := connection.recv(12):
            return int(head[9:])
    return "no answer yet"


class Load:
    """Each row makes its inputs, and gives a call that sends them and gives the statuses."""

    def __init__(self, admin, tensors):
        self.admin, self.tensors, self.over = admin, tensors, threading.Event()
        admin.publish(one_tensor(32 * 10**6), "/models/team/large")

    def wrong_extents(self, api):
        bodies = [
            b'{"layout":{"chunks":{},"files":{"a":[%s0]}}}' % (b"0," * count)
            for count in (400_000, 1 << 20, (16 << 20) - 100)
        ]
        return lambda: at_once(3, lambda n: api.post("/models/team/x/uploads", content=bodies[n]))

    def wrong_stages(self, api):
        url = f"{api.url}/api/2.0/mlflow/registered-models/get-latest-versions"
        body = b'{"name":"team--large","stages":[%s0]}' % (b"0," * 500_000)
        return lambda: at_once(3, lambda _: api.post(url, content=body, headers=JSON))

    def descriptions(self, api):
        table = "|a" * 250 + "|\n" + "|-" * 250 + "|\n" + "x\n" * 250 + "\n"
        links = f"[a]: http://example.invalid/{'x' * 23_000}\n\n" + "[a] " * 6400
        for number, text in enumerate((table * 32, links)):
            api.publish(one_tensor(1), f"/models/team/text{number}")
            api.call("PATCH", f"/models/team/text{number}", description=text)
        cookie = {"Cookie": sign_in(api)}
        return lambda: at_once(
            2, lambda n: api.get(f"{api.url}/models/team/text{n}", headers=cookie)
        )

    def nested_header(self, api):
        body = safetensors_file(b'{"w":[%s[]]}' % (b"[[]]," * ((63 << 20) // 5)))
        return lambda: [api.send_files("/validate", body, filename="m.safetensors").status_code]

    def stalled_downloads(self, api):
        head = "GET /api/v1/models/team/large/versions/1/content HTTP/1.1\r\nAUTH\r\n\r\n"

        def stall():
            with ExitStack() as stack:
                opened = [
                    stack.enter_context(raw_request(api.url, head, api.token)) for _ in range(200)
                ]
                self.over.wait(DEADLINE)
                return list(map(status_of, opened))

        return stall

    def diffs(self, api):
        for seed in (0, 1):
            api.publish(many_tensors(self.tensors, seed), "/models/team/many")
        return lambda: at_once(6, lambda _: until_admitted(api, "/models/team/many/diff?from=1"))

    def pushes(self, api):
        bodies = [many_tensors(self.tensors, seed) for seed in (2, 3, 4)]
        return lambda: at_once(3, lambda n: api.push(bodies[n], f"/models/team/pushed{n}"))

    def statistics(self, api):
        path = "/models/team/large/versions/1/statistics/w"
        return lambda: at_once(45, lambda _: until_admitted(api, path))

    def trickling_bodies(self, _):
        api = self.admin.user("nobody")
        head = push_head(1 << 30, "/validate").replace("Expect: 100-continue", "X: y")

        def trickle():
            with ExitStack() as stack:
                opened = [
                    stack.enter_context(raw_request(api.url, head, api.token)) for _ in range(64)
                ]
                statuses = {}
                for _ in range(DEADLINE):
                    for each in set(opened) - set(statuses):
                        if isinstance(status := status_of(each), int):
                            statuses[each] = status
                        with suppress(OSError):
                            each.send(b"x")
                    if self.over.wait(1):
                        break
                return [statuses.get(each, "no answer yet") for each in opened]

        return trickle

    def push_past_the_disk(self, api):
        def push():
            head = push_head(100 << 30, "/models/team/huge/versions")
            with raw_request(api.url, head, api.token) as connection:
                connection.settimeout(DEADLINE)
                return [int(connection.recv(12)[9:])]

        return push


ROWS = {
    "wrong_extents": {400, 413},
    "wrong_stages": {400, 413},
    "descriptions": {200},
    "nested_header": {422},
    "stalled_downloads": {200, 429, "no answer yet"},
    "diffs": {200},
    "pushes": {201},
    "statistics": {200},
    "trickling_bodies": {408, 429, "no answer yet"},
    "push_past_the_disk": {507},
}
"""With the answers that each may get."""
UNTIL_THE_END = ("stalled_downloads", "trickling_bodies")


def until_admitted(api, path):
    """As a client does. The body is read and dropped."""
    for _ in range(DEADLINE // 30):
        with api.stream("GET", path) as response:
            for _ in response.iter_raw():
                pass
        if response.status_code != 429:
            break
    return response


def sign_in(api):
    with httpx.Client(base_url=api.url) as browser:
        form = browser.get("/sign-in").text
        csrf = form.partition('name="csrf" value="')[2].partition('"')[0]
        answer = browser.post("/sign-in", data={"token": api.token, "csrf": csrf})
        return f"modelyard={answer.cookies['modelyard']}"


def bystander(url, token, over, results):
    """The other user, in a process apart, so that making the load does not slow the clock."""
    found = {}

    def repeat(name, pause, request):
        found[name] = []
        with Api(url, token) as api:
            for turn in range(int(DEADLINE / pause)):
                start = time.perf_counter()
                status = request(api, turn).status_code
                took = time.perf_counter() - start
                # A stall also delays the requests that would have been sent meanwhile.
                found[name] += [(status, late) for late in np.arange(took, 0, -pause)[: 10**4]]
                if over.wait(max(pause - took, 0)):
                    return

    def roll_back(api, _):
        moved = api.move(1, "canary", OWN), api.move(2, "canary", OWN)
        back = api.post(f"{OWN}/aliases/canary/rollback")
        return max([*moved, back], key=lambda each: each.status_code)

    jobs = {
        "Resolve an alias": (0.05, lambda api, _: api.get(f"{OWN}/versions/prod")),
        "`/readyz`": (0.5, lambda api, _: api.get(f"{url}/readyz")),
        "Two moves and a rollback": (1, roll_back),
        "Pull 4 MB": (1, lambda api, _: api.get(f"{OWN}/versions/prod/content")),
        "Push 40 kB": (2, lambda api, turn: api.push(one_tensor(10_000, turn), OWN)),
    }
    with ThreadPoolExecutor(len(jobs)) as pool:
        for job in [pool.submit(repeat, name, *job) for name, job in jobs.items()]:
            job.result()
    results.put(found)


def watch(server, over, peaks):
    """Mapped files are counted apart: the kernel takes their pages back when memory is short."""
    worker = psutil.Process(server.process.pid)
    while not over.wait(0.02) and server.process.poll() is None:
        now = worker.memory_info()
        peaks["own"] = max(peaks["own"], now.rss - now.shared)
        peaks["mapped"] = max(peaks["mapped"], now.rss)
        if peaks["own"] > CAP:
            server.kill()


def run(server, admin, names, tensors):
    load, calls = Load(admin, tensors), {}
    for name in names:
        api = admin.user(name.replace("_", "-"), "writer")
        api.timeout = DEADLINE
        calls[name] = getattr(load, name)(api)
    other = admin.user("other", "maintainer", "other")
    for seed in (0, 1):
        other.publish(one_tensor(10**6, seed), OWN, alias="prod")

    def timed(name):
        start = time.perf_counter()
        return Counter(calls[name]()), time.perf_counter() - start

    spawning = multiprocessing.get_context("spawn")
    over, results, peaks = spawning.Event(), spawning.Queue(), Counter()
    arguments = server.url, other.token, over, results
    spawning.Process(target=bystander, args=arguments, daemon=True).start()
    time.sleep(3)
    with ThreadPoolExecutor(len(names) + 1) as pool:
        pool.submit(watch, server, load.over, peaks)
        try:
            running = {name: pool.submit(timed, name) for name in names}
            time.sleep(5)
            for name in set(names) - set(UNTIL_THE_END):
                running[name].exception()
        finally:
            over.set()
            load.over.set()
    if server.process.poll() is not None:
        sys.exit(f"The worker ended, after a peak of {peaks['own'] / 1e6:,.0f} MB.")
    return {name: each.result() for name, each in running.items()}, results.get(timeout=150), peaks


def report(outcomes, others, peaks):
    """Prints the figures, and gives what went wrong."""
    heading("Load", "Answers", "All done after")
    for name, (statuses, took) in outcomes.items():
        answers = ", ".join(f"{count} x {status}" for status, count in statuses.items())
        row(name.replace("_", " "), answers, "" if name in UNTIL_THE_END else f"{took:.1f} s")
        if set(statuses) - ROWS[name]:
            yield f"{name} got {answers}"
    heading("Another user", "Median", "99th percentile", "Slowest")
    for name, samples in others.items():
        statuses, times = zip(*samples, strict=True)
        slow = np.percentile(times, 99)
        row(name, ms(statistics.median(times)), ms(slow), ms(max(times)))
        if max(statuses) >= 400:
            yield f"{name} got {max(statuses)}"
        if name == "Resolve an alias" and slow > SLOWEST_RESOLVE:
            yield f"resolving took {ms(slow)}"
    own, mapped = (peaks[kind] / 1e6 for kind in ("own", "mapped"))
    print(f"\nPeak memory: {own:,.0f} MB, and {mapped:,.0f} MB with mapped files.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--tensors", type=int, default=500_000)
    args = parser.parse_args()
    reserve = max(shutil.disk_usage(tempfile.gettempdir()).free - SPARE_DISK, 0)
    with Server({"MODELYARD_DISK_RESERVE": str(reserve)}) as server, Api(server.url) as admin:
        faults = list(report(*run(server, admin, args.rows, args.tensors)))
    sys.exit("; ".join(faults) or None)


if __name__ == "__main__":
    main()
