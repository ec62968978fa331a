"""Pushes, pulls, alias moves, packing and deletes at once, through kills, outages and bit flips.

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
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict

import httpx
import numpy as np
import safetensors.numpy

from modelyard.catalog import tables
from modelyard.catalog.database import Database
from modelyard.errors import Unavailable
from modelyard.formats import File, cutting, inspect
from modelyard.packing import choice
from modelyard.packing.codec import Base
from modelyard.store.blobs import open_store
from tests.support.admin import flip_digit
from tests.support.messages import matrices
from tests.support.programs import Minio, Postgres, Server, wait_until
from tests.support.registry import Api

CLIENTS = 4
# Few distinct tensors, so that pushes keep wanting the chunks that collection is removing.
# Each has near twins, so that it is stored as a difference, and its base is purged under it.
TENSORS = [
    [base + noise * np.float32(scale) for scale in (0, 1e-5, 2e-5)]
    for base, noise in zip(
        *(matrices(seed, *[(130, 130)] * 4, (1500, 1500)) for seed in (0, 1)), strict=True
    )
]


class Client:
    """Works on models of its own, so it knows what each version should be. Chunks are shared."""

    def __init__(self, index, seed, replicas):
        self.model, self.random = f"/models/team/net{index}", random.Random(f"{seed} {index}")
        self.apis = [Api(replica.url) for replica in replicas]
        self.live, self.trashed = {}, {}  # Acknowledged, by number: the file's SHA-256.
        self.prod, self.earlier = None, []
        self.numbers, self.sent, self.counts = set(), set(), Counter()

    def run(self, stopping):
        steps = [self.push] * 3 + [self.pull] * 2 + [self.delete] * 4
        steps += [self.restore, self.promote, self.roll_back]
        while not stopping.is_set():
            step = self.random.choice(steps)
            try:
                step(self.random.choice(self.apis))
                self.counts[step.__name__] += 1
            except httpx.TransportError:
                self.counts["cut off"] += 1
                time.sleep(0.05)
            except httpx.HTTPStatusError as error:
                code = error.response.json()["code"]
                if code not in ("unavailable", "damaged_data", "too_many_requests"):
                    raise AssertionError(error.response.text) from None
                self.counts[code] += 1
                time.sleep(0.05)

    def push(self, api):
        chosen = self.random.sample(range(len(TENSORS)), self.random.randint(1, 3))
        tensors = {str(index): self.random.choice(TENSORS[index]) for index in chosen}
        data = safetensors.numpy.save(tensors, {"n": str(self.random.random())})
        digest = hashlib.sha256(data).hexdigest()
        self.sent.add(digest)
        if self.random.random() < 0.5:
            number = api.push(data, self.model).raise_for_status().json()["number"]
        elif not (number := self.push_in_session(api, data)):
            return
        assert number not in self.numbers, f"{self.model}@{number} was given out twice"
        self.numbers.add(number)
        self.live[number] = digest

    def push_in_session(self, api, data):
        """Gives None if the session was lost, or one of its chunks."""
        files = [File("model.safetensors", memoryview(data))]
        plan = cutting.plan(files, inspect(files))
        begun = api.post(f"{self.model}/uploads", json={"layout": asdict(plan.layout)})
        path = f"{self.model}/uploads/{begun.raise_for_status().json()['id']}"
        for digest in begun.json()["missing"]:
            data = b"".join(plan.parts[digest])
            packed = choice.pack(digest, data, None, self.earlier)
            self.earlier = [Base(digest, data), *self.earlier[:7]]
            route = f"{path}/{'packed' if packed else 'chunks'}/{digest}"
            sent = api.put(route, content=packed or data)
            if sent.status_code in (404, 409) or not sent.raise_for_status():
                return None
        for _ in range(20):
            commit = api.post(f"{path}/commit")
            if commit.status_code in (404, 409):
                return None
            if version := commit.raise_for_status().json()["version"]:
                self.counts["sessions"] += 1
                return version["number"]
        return None

    def promote(self, api):
        for number in self.random.sample(sorted(self.live), min(1, len(self.live))):
            self.prod = None  # Unknown until the answer comes.
            self.prod = api.move(number, model=self.model).raise_for_status().json()["version"]

    def roll_back(self, api):
        if self.live:
            known, self.prod = self.prod, None
            response = api.post(f"{self.model}/aliases/prod/rollback")
            refused = response.status_code == 409
            self.prod = known if refused else response.raise_for_status().json()["version"]

    def pull(self, api):
        if self.prod in self.live:
            content = api.get(f"{self.model}/versions/prod/content").raise_for_status().content
            assert hashlib.sha256(content).hexdigest() == self.live[self.prod]
        for number, digest in self.random.sample(sorted(self.live.items()), min(1, len(self.live))):
            content = api.get(f"{self.model}/versions/{number}/content").raise_for_status().content
            assert hashlib.sha256(content).hexdigest() == digest

    def delete(self, api):
        for number in self.random.sample(sorted(self.live)[1:], len(self.live) > 1):
            digest = self.live.pop(number)
            response = api.delete(f"{self.model}/versions/{number}", params={"force": True})
            if response.status_code == 409:  # It is prod.
                self.live[number] = digest
            else:
                response.raise_for_status()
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
        assert self.prod in (None, api.read(self.model)["aliases"].get("prod"))
        return len(found)


def admin(environment, *arguments):
    command = [sys.executable, "-m", "modelyard", "admin", *arguments, "--json"]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)


def flip_bit(chance, database):
    """In a row that says where a version's bytes are."""
    table, column, flip = chance.choice(
        [
            (tables.chunks, "generation", flip_digit),
            (
                tables.files,
                "extents",
                lambda runs: [[runs[0][0], runs[0][1] ^ 1, runs[0][2]], *runs[1:]],
            ),
            (tables.files, "sha256", flip_digit),
            (tables.tensors, "placement", lambda at: [at[0], at[1] ^ 1, *at[2:]]),
            (tables.aliases, "seal", lambda seal: seal ^ 1),
        ]
    )
    with suppress(Unavailable, StopIteration), database.write() as tx:
        rows = tx.execute(table.select()).mappings().all()
        for row in chance.sample(rows, min(1, len(rows))):
            key = {each.name: row[each.name] for each in table.primary_key}
            tx.execute(table.update().filter_by(**key).values({column: flip(row[column])}))
            return 1
    return 0


def listing(api):
    """Every version with its files, and every alias with its history."""
    models = [f"/models/{model['name']}" for model in api.items("/models")]
    return api.items("/versions"), [api.items(f"{model}/history") for model in models]


def verify_rebuild(environment, api, folder):
    """A copy of the store alone gives the same versions and aliases."""
    alone = {"MODELYARD_DATA_DIR": str(folder), "MODELYARD_GC_MINUTES": "0"}
    admin(environment, "copy-store", str(folder / "store"), "--purge")
    assert admin(alone, "rebuild")["problems"] == []
    with Server(alone) as rebuilt, Api(rebuilt.url) as other:
        assert listing(other) == listing(api)


def inflict(chance, replicas, services, faults, database):
    """Mostly kill -9 of a replica; every third fault kills or freezes a service."""
    done = Counter()
    for count in range(faults):
        time.sleep(chance.uniform(0.2, 1))
        done["flipped bits"] += flip_bit(chance, database)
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
            "PACK_AFTER_SECONDS": 0,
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

        url = environment.get("MODELYARD_DATABASE_URL") or f"sqlite:///{data_dir}/catalog.db"
        database = stack.enter_context(closing(Database(url)))
        clients, stopping = (
            [Client(index, seed, replicas) for index in range(CLIENTS)],
            threading.Event(),
        )
        with ThreadPoolExecutor(CLIENTS) as pool:
            running = [pool.submit(client.run, stopping) for client in clients]
            try:
                print(dict(inflict(random.Random(seed), replicas, services, faults, database)))
                time.sleep(1)
            finally:
                stopping.set()
        for future in running:
            future.result()
        print(dict(sum((client.counts for client in clients), Counter())))
        assert all(client.numbers for client in clients)
        time.sleep(5)  # By then, the pushes that died have been ended.
        print(len(admin(environment, "check", "--repair")["repaired"]), "repairs")
        whole = sum(client.verify() for client in clients)
        print(whole, "versions are whole")
        assert admin(environment, "check", "--deep")["problems"] == []

        store = open_store(environment.get("MODELYARD_STORAGE_URL") or str(data_dir / "store"))
        print(len(list(store.list("bases/"))), "chunks are or were stored as differences")
        verify_rebuild(environment, clients[0].apis[0], replicas[0].folder / "rebuilt")
        print("a rebuild from the store alone gives the same versions and aliases")
        api = clients[0].apis[0]

        def emptied():
            for model in api.items("/models"):  # A dead push may be completed late.
                api.delete(f"/models/{model['name']}/aliases/prod")
                api.delete(f"/models/{model['name']}")
            time.sleep(0.3)
            return not any(any(store.list(prefix)) for prefix in ("chunks/", "tmp/"))

        wait_until(emptied, 60 + whole / 10)  # Each gets a mark and a tombstone in the store.
        assert not any('"exception"' in replica.log() for replica in replicas), replicas[0].log()
        print("after the purge, no chunk is left")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("setup", choices=["sqlite", "postgres"])
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    soak(**vars(parser.parse_args()))
