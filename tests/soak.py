"""Pushes, pulls, deletes and collection at once, through kills and outages.

    python -m tests.soak postgres --faults 100 --seed 1

The seed fixes what each client tries and the order of the faults, not how they interleave.
"""

import argparse
import hashlib
import json
import os
import random
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import safetensors.numpy

from modelyard.store.blobs import open_store
from tests.support.messages import matrices
from tests.support.programs import Minio, Postgres, Server, wait_until
from tests.support.registry import Api

CLIENTS = 4
# Few distinct tensors, so that pushes keep wanting the chunks that collection is removing.
TENSORS = matrices(0, *[(130, 130)] * 12, (1500, 1500))


class Client:
    """Works on models of its own, so it knows what each version should be. Chunks are shared."""

    def __init__(self, index, seed, replicas):
        self.model, self.random = f"/models/team/net{index}", random.Random(f"{seed} {index}")
        self.apis = [Api(replica.url) for replica in replicas]
        self.live, self.trashed = {}, {}  # Acknowledged, by number: the file's SHA-256.
        self.numbers, self.sent, self.counts = set(), set(), Counter()

    def run(self, stopping):
        steps = [self.push] * 3 + [self.pull] * 2 + [self.delete] * 4 + [self.restore]
        while not stopping.is_set():
            step = self.random.choice(steps)
            try:
                step(self.random.choice(self.apis))
                self.counts[step.__name__] += 1
            except httpx.TransportError:
                self.counts["cut off"] += 1
                time.sleep(0.05)
            except httpx.HTTPStatusError as error:
                if error.response.status_code != 503:
                    raise AssertionError(error.response.text) from None
                self.counts["503"] += 1
                time.sleep(0.05)

    def push(self, api):
        chosen = self.random.sample(TENSORS, self.random.randint(1, 3))
        data = safetensors.numpy.save(
            {str(n): t for n, t in enumerate(chosen)}, {"n": str(self.random.random())}
        )
        digest = hashlib.sha256(data).hexdigest()
        self.sent.add(digest)
        number = api.push(data, self.model).raise_for_status().json()["number"]
        assert number not in self.numbers, f"{self.model}@{number} was given out twice"
        self.numbers.add(number)
        self.live[number] = digest

    def pull(self, api):
        for number, digest in self.random.sample(sorted(self.live.items()), min(1, len(self.live))):
            content = api.get(f"{self.model}/versions/{number}/content").raise_for_status().content
            assert hashlib.sha256(content).hexdigest() == digest

    def delete(self, api):
        for number in self.random.sample(sorted(self.live)[1:], len(self.live) > 1):
            digest = self.live.pop(number)
            api.delete(f"{self.model}/versions/{number}").raise_for_status()
            self.trashed[number] = digest

    def restore(self, api):
        if self.trashed:
            number, digest = self.trashed.popitem()
            response = api.post(f"{self.model}/versions/{number}/restore")
            if "was purged" not in response.text:
                response.raise_for_status()
                self.live[number] = digest

    def verify(self):
        """Every visible version is whole, and every acknowledged one is visible."""
        api, found = self.apis[0], {}
        for version in api.items("/versions", model=self.model.removeprefix("/models/")):
            content = api.get(f"{self.model}/versions/{version['number']}/content").content
            found[version["number"]] = hashlib.sha256(content).hexdigest()
        assert set(found.values()) <= self.sent
        assert self.live.items() <= found.items()
        return len(found)


def admin(environment, *arguments):
    command = [sys.executable, "-m", "modelyard", "admin", *arguments, "--json"]
    return json.loads(subprocess.check_output(command, env=os.environ | environment))


def inflict(chance, replicas, services, faults):
    """Mostly kill -9 of a replica; every third fault kills or freezes a service."""
    done = Counter()
    for count in range(faults):
        time.sleep(chance.uniform(0.2, 1))
        of_service = services and count % 3 == 2
        victim = services[count // 3 % len(services)] if of_service else chance.choice(replicas)
        frozen = of_service and chance.random() < 0.3
        (victim.freeze if frozen else victim.kill)()
        time.sleep(chance.uniform(1, 3) if frozen else 0)
        (victim.thaw if frozen else victim.start)()
        done[f"{'freeze' if frozen else 'kill'} {type(victim).__name__}"] += 1
    return done


def soak(setup, faults, seed):
    with ExitStack() as stack:
        limits = {
            "GC_MINUTES": 0.005,
            "TRASH_DAYS": 2e-6,
            "UPLOAD_HOURS": 1e-3,
            "BACKEND_TIMEOUT": 2,
        }
        environment = {f"MODELYARD_{name}": str(value) for name, value in limits.items()}
        services = []
        if setup == "postgres":
            services = sql, s3 = stack.enter_context(Postgres()), stack.enter_context(Minio())
            places = {
                "MODELYARD_DATABASE_URL": sql.new_database(),
                "MODELYARD_STORAGE_URL": s3.new_store(),
            }
            environment |= s3.client_settings | places
            os.environ.update(s3.client_settings)
        replicas = [stack.enter_context(Server(environment)) for _ in range(2 if services else 1)]
        data_dir = replicas[0].folder / "modelyard-data"
        environment["MODELYARD_DATA_DIR"] = str(data_dir)

        clients, stopping = (
            [Client(index, seed, replicas) for index in range(CLIENTS)],
            threading.Event(),
        )
        with ThreadPoolExecutor(CLIENTS) as pool:
            running = [pool.submit(client.run, stopping) for client in clients]
            try:
                print(dict(inflict(random.Random(seed), replicas, services, faults)))
                time.sleep(1)
            finally:
                stopping.set()
        for future in running:
            future.result()
        print(dict(sum((client.counts for client in clients), Counter())))
        assert all(client.numbers for client in clients)
        whole = sum(client.verify() for client in clients)
        print(whole, "versions are whole")
        assert admin(environment, "check", "--deep")["problems"] == []

        store = open_store(environment.get("MODELYARD_STORAGE_URL") or str(data_dir / "store"))
        api = clients[0].apis[0]

        def emptied():
            for model in api.items("/models"):  # A dead push may be completed late.
                api.delete(f"/models/{model['name']}")
            time.sleep(0.3)
            return not any(store.list("chunks/")) and not any(store.list("tmp/"))

        wait_until(emptied, 60 + whole / 10)  # Each gets a mark and a tombstone in the store.
        assert not any('"exception"' in replica.log() for replica in replicas), replicas[0].log()
        print("after the purge, no chunk is left")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("setup", choices=["sqlite", "postgres"])
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    soak(**vars(parser.parse_args()))
