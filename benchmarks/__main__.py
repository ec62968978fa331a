"""Times Modelyard beside MLflow, in turns, and prints medians and ratios."""

import argparse
import os
import statistics
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks.contenders import MLflow, Modelyard
from modelyard.formats import bigdl
from tests.support.building import Builder
from tests.support.programs import Minio, Postgres


def compare(title, contenders, runs, prepare):
    """`prepare(contender)` gives the call to time. The first turn only warms up."""
    times = {each: [] for each in contenders}
    for _ in range(runs + 1):
        for each in contenders:
            call = prepare(each)
            os.sync()  # One side's unflushed writes must not slow the other.
            start = time.perf_counter()
            call()
            times[each].append(time.perf_counter() - start)
    ours, theirs = (statistics.median(found[1:]) for found in times.values())
    print(f"| {title} | {ours * 1000:,.1f} ms | {theirs * 1000:,.1f} ms | {theirs / ours:.1f}x |")


def transfers(label, contenders, runs, model):
    names = {}

    def push(each):
        names[each] = each.fresh_name()
        return lambda: each.push(names[each], model)

    size = f"{model.stat().st_size / 1e6:.0f} MB"
    compare(f"First push, {size}, {label}", contenders, runs, push)
    compare(f"Pull, {size}, {label}", contenders, runs, lambda e: lambda: e.pull(names[e], model))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mlflow", required=True, help="the mlflow program")
    parser.add_argument("--model", type=Path, help="a model file to use in place of a made-up one")
    parser.add_argument("--runs", type=int, default=7)
    parser.add_argument("--workers", type=int, default=2)
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        model = args.model or Path(folder, "model.bigdl")
        if not args.model:
            bigdl.save(Builder().perceptron(4096, 4096, 4096, 4096, 4096, 10), model)
        print("| Operation | Modelyard | MLflow | Ratio |\n|---|---|---|---|")
        for label in ("folder", "S3"):
            with ExitStack() as stack:
                places = [{}, {}]
                if label == "S3":
                    sql, s3 = stack.enter_context(Postgres()), stack.enter_context(Minio())
                    places = [
                        {
                            "database": sql.new_database(),
                            "store": s3.new_store(),
                            "s3": s3.client_settings,
                        }
                        for _ in places
                    ]
                contenders = [
                    stack.enter_context(Modelyard(args.workers, **places[0])),
                    stack.enter_context(MLflow(args.mlflow, args.workers, **places[1])),
                ]
                transfers(label, contenders, args.runs, model)


if __name__ == "__main__":
    main()
