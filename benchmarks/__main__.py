"""Times Modelyard beside MLflow, in turns, and prints medians and ratios."""

import argparse
import itertools
import os
import shutil
import statistics
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks import links, models
from benchmarks.contenders import MLflow, Modelyard, memory, rate
from benchmarks.floor import Floor
from benchmarks.timing import all_turns, heading, in_turns, ms, row, seconds, warm_memory
from tests.support.programs import Minio, Postgres

MODELS, VERSIONS = 1000, 100


def compare(title, contenders, runs, prepare, *, large=False):
    """`prepare(contender)` gives the call to time. A third contender is the floor."""

    def measure(each):
        call = prepare(each)
        os.sync()  # One side's unflushed writes must not slow the other.
        if large:
            time.sleep(0.2)  # Nor must what it tidies up after its answer.
            warm_memory()
        return seconds(call)

    times = all_turns(contenders, runs, measure)
    ours, theirs, *floor = map(statistics.median, times)
    ratios = [b / a for a, b in zip(*times[:2], strict=True)]
    ratio = f"{theirs / ours:.1f}x ({min(ratios):.1f} to {max(ratios):.1f})"
    best = f"{ms(floor[0])}, {theirs / floor[0]:.1f}x" if floor else ""
    row(title, ms(ours), ms(theirs), ratio, best)


def transfers(contenders, runs, folder):
    names, timed = {}, partial(compare, large=True)

    def push(paths, each):
        names[each] = each.fresh_name()
        return partial(each.push, names[each], *paths)

    for kind in models.KINDS:
        paths = models.write(folder / kind, kind, 4096, 4)
        timed(f"First push, 268 MB, {kind}", contenders, runs, partial(push, paths))

    def pull(each, first=False):
        if first:
            push(paths, each)()
        return partial(each.pull, names[each], paths[0])

    timed("First pull after a push, 268 MB", contenders, runs, partial(pull, first=True))
    timed("Later pull, 268 MB", contenders, runs, pull)


def clients(contenders, runs, folder):
    tuned, timed = models.FineTuned(folder / "tuned.bigdl"), partial(compare, large=True)
    names = {each: each.fresh_name() for each in contenders}

    def push(each, first=False):
        return partial(each.client_push, each.fresh_name() if first else names[each], tuned.save())

    def pull(each):
        shutil.rmtree(folder / "pulled", ignore_errors=True)
        return partial(each.client_pull, names[each], str(folder / "pulled"))

    timed("Client: first push, 277 MB", contenders, runs, partial(push, first=True))
    timed("Client: push of a new head, 3% of 277 MB", contenders, runs, push)
    timed("Client: pull, 277 MB", contenders[:2], runs, pull)


def small(contenders, runs, folder):
    names, seeds = {each: each.fresh_name() for each in contenders}, itertools.count()

    def push(each):
        (path,) = models.write(folder / "small", "BigDL", 86, 3, next(seeds))
        return partial(each.push_small, names[each], path.read_bytes())

    compare("Push, 90 kB", contenders, 10 * runs, push)


def catalog(contenders, runs, folder):
    for each in (pair := contenders[:2]):
        each.seed(MODELS, VERSIONS)
    os.sync()
    ours, theirs = in_turns(pair, runs, rate)
    cells = (f"{value:,.0f} a second" for value in (ours, theirs))
    row("Resolve an alias, 16 connections", *cells, f"{ours / theirs:.1f}x", "")
    compare("List 100 of 1,000 models", pair, 3 * runs, lambda each: each.list_models)
    for title, tag in (("100 match", ("batch", "b7")), ("all match", ("stage", "trained"))):
        title = f"Search 100,000 versions by tag, {title}"
        compare(title, pair, 3 * runs, lambda each, tag=tag: partial(each.search, *tag))


PARTS = {part.__name__: part for part in (small, transfers, clients, catalog)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mlflow", required=True, help="the mlflow program")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--parts", nargs="+", choices=[*PARTS, "links"], default=[*PARTS, "links"])
    parser.add_argument("--setups", nargs="+", choices=["folder", "s3"], default=["folder", "s3"])
    links.add_arguments(parser)
    args = parser.parse_args()
    parts = [PARTS[name] for name in args.parts if name in PARTS]

    for setup in args.setups if parts else ():
        with ExitStack() as stack:
            folder, places = Path(stack.enter_context(tempfile.TemporaryDirectory())), [()] * 3
            if setup == "s3":
                sql, s3 = stack.enter_context(Postgres()), stack.enter_context(Minio())
                places = [(sql.new_database(), s3.new_store(), s3.client_settings) for _ in places]
            contenders = [
                stack.enter_context(Modelyard(args.workers, *places[0])),
                stack.enter_context(MLflow(args.mlflow, args.workers, *places[1])),
                stack.enter_context(Floor(folder, *places[2])),
            ]
            title = "PostgreSQL and MinIO" if setup == "s3" else "SQLite and a folder"
            heading(title, "Modelyard", "MLflow", "Ratio", "Floor")
            for part in parts:
                part(contenders, args.runs, folder)
            time.sleep(3)
            ours, theirs = map(memory, contenders[:2])
            row(
                "Server memory", f"{ours:,.0f} MB", f"{theirs:,.0f} MB", f"{theirs / ours:.1f}x", ""
            )
    if "links" in args.parts:
        links.run(args)


if __name__ == "__main__":
    main()
