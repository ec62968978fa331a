"""Times Modelyard beside MLflow, in turns, and prints medians and ratios."""

import argparse
import hashlib
import itertools
import os
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks import models
from benchmarks.contenders import MLflow, Modelyard, memory, rate
from benchmarks.timing import heading, in_turns, ms, row, seconds
from tests.support.programs import Minio, Postgres

MODELS, VERSIONS = 1000, 100


def compare(title, pair, runs, prepare):
    """`prepare(contender)` gives the call to time."""

    ours, theirs = in_turns(pair, runs, lambda each: seconds(prepare(each)))
    row(title, ms(ours), ms(theirs), f"{theirs / ours:.1f}x")


def transfers(pair, runs, folder):
    names = {}

    def push(paths, each):
        names[each] = each.fresh_name()
        return partial(each.push, names[each], *paths)

    for kind in models.KINDS:
        paths = models.write(folder / kind, kind, 4096, 4)
        compare(f"First push, 268 MB, {kind}", pair, runs, partial(push, paths))
    data = memoryview(paths[0].read_bytes())
    for title, call in (
        ("SHA-256", partial(hashlib.sha256, data)),
        ("Storing", partial(pair[0].store_alone, data)),
    ):
        row(f"{title} alone, 268 MB", ms(min(seconds(call) for _ in range(3))), "", "")

    def pull(each, first=False):
        if first:
            push(paths, each)()
        return partial(each.pull, names[each], paths[0])

    compare("First pull after a push, 268 MB", pair, runs, partial(pull, first=True))
    compare("Later pull, 268 MB", pair, runs, pull)


def clients(pair, runs, folder):
    tuned, names = (
        models.FineTuned(folder / "tuned.bigdl"),
        {each: each.fresh_name() for each in pair},
    )

    def push(name, each):
        tuned.save()
        os.sync()
        return partial(each.client_push, name(each), tuned.path)

    def pull(each):
        return partial(each.client_pull, names[each], tempfile.mkdtemp(dir=folder))

    compare("Client: first push, 277 MB", pair, runs, partial(push, lambda each: each.fresh_name()))
    compare("Client: push of a new head, 3% of 277 MB", pair, runs, partial(push, names.get))
    compare("Client: pull, 277 MB", pair, runs, pull)


def small(pair, runs, folder):
    names, seeds = {each: each.fresh_name() for each in pair}, itertools.count()

    def push(each):
        (path,) = models.write(folder / "small", "BigDL", 86, 3, next(seeds))
        return partial(each.push_small, names[each], path.read_bytes())

    compare("Push, 90 kB", pair, 5 * runs, push)


def catalog(pair, runs, folder):
    for each in pair:
        each.seed(MODELS, VERSIONS)
    ours, theirs = in_turns(pair, 3, rate)
    cells = (f"{value:,.0f} a second" for value in (ours, theirs))
    row("Resolve an alias, 16 connections", *cells, f"{ours / theirs:.1f}x")
    compare("List 100 of 1,000 models", pair, 3 * runs, lambda each: each.list_models)
    for title, tag in (("100 match", ("batch", "b7")), ("all match", ("stage", "trained"))):
        title = f"Search 100,000 versions by tag, {title}"
        compare(title, pair, 3 * runs, lambda each, tag=tag: partial(each.search, *tag))


PARTS = {part.__name__: part for part in (small, transfers, clients, catalog)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mlflow", required=True, help="the mlflow program")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--setups", nargs="+", choices=["folder", "s3"], default=["folder", "s3"])
    args = parser.parse_args()

    for setup in args.setups:
        with ExitStack() as stack:
            folder, places = Path(stack.enter_context(tempfile.TemporaryDirectory())), [(), ()]
            if setup == "s3":
                sql, s3 = stack.enter_context(Postgres()), stack.enter_context(Minio())
                places = [(sql.new_database(), s3.new_store(), s3.client_settings) for _ in places]
            pair = [
                stack.enter_context(Modelyard(args.workers, *places[0])),
                stack.enter_context(MLflow(args.mlflow, args.workers, *places[1])),
            ]
            title = "PostgreSQL and MinIO" if setup == "s3" else "SQLite and a folder"
            heading(title, "Modelyard", "MLflow", "Ratio")
            for part in args.parts:
                PARTS[part](pair, args.runs, folder)
            time.sleep(3)
            ours, theirs = map(memory, pair)
            row("Server memory", f"{ours:,.0f} MB", f"{theirs:,.0f} MB", f"{theirs / ours:.1f}x")


if __name__ == "__main__":
    main()
