"""Moves real models and their fine-tunes over links of a given speed, beside MLflow.

It runs in a network namespace of its own, whose loopback device is slowed down with `tc`. That
needs Linux, `unshare` and `iproute2`. Models that the weights folder lacks come from the Hub.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path

import huggingface_hub
import psutil
import safetensors

from benchmarks.contenders import MLflow, Modelyard, curl
from benchmarks.timing import heading, row, seconds, warm_memory
from modelyard.client import Client
from tests.support.programs import ROOT, TOKEN

SMOL = "HuggingFaceTB/SmolLM2-135M"
DISTILBERT = "distilbert/distilbert-base-uncased"
PAIRS = {
    "bf16": (SMOL, f"{SMOL}-Instruct"),
    "fp32": (DISTILBERT, f"{DISTILBERT}-finetuned-sst-2-english"),
    "checkpoint": ("step-50", "step-100"),  # checkpoints.py writes these.
    "last-layer": (SMOL, "last-layer"),
    "untuned": ("google-bert/bert-base-cased", "dslim/bert-base-NER"),
}
LINKS = {"1gbit": "1 Gbit/s", "100mbit": "100 Mbit/s", "loopback": "Loopback"}
STEPS = ("first", "next")
FILE = "model.safetensors"


def find_weights(folder, name):
    """The file, or None if it cannot be fetched."""
    path = folder / f"{name.rpartition('/')[2]}.safetensors"
    if not path.exists() and "/" in name:
        shutil.copy(huggingface_hub.hf_hub_download(name, FILE), path)
    if not path.exists() and name == "last-layer":
        write_last_layer(path, *(find_weights(folder, each) for each in PAIRS["bf16"]))
    return path if path.exists() else None


def write_last_layer(path, base, tuned):
    """The base, with its last layer from the fine-tune: 2.6% of the bytes."""
    data = base.read_bytes()
    old, new = (dict(safetensors.deserialize(each.read_bytes())) for each in (base, tuned))
    for name in old:
        if ".layers.29." in name:
            data = data.replace(bytes(old[name]["data"]), bytes(new[name]["data"]), 1)
    path.write_bytes(data)


def shape(link):
    subprocess.run(["tc", "qdisc", "del", "dev", "lo", "root"], capture_output=True)
    if link != "loopback":
        limits = ["rate", link, "burst", "256kb", "latency", "50ms"]
        subprocess.run(["tc", "qdisc", "add", "dev", "lo", "root", "tbf", *limits], check=True)


def measure(call):
    """Seconds, and bytes on the wire in both directions."""
    os.sync()
    warm_memory()
    before = psutil.net_io_counters().bytes_sent
    return seconds(call), psutil.net_io_counters().bytes_sent - before


class Machine:
    """A client's machine, which knows only of the files that it has pushed or pulled."""

    def __init__(self, server, folder, kind):
        self.server, self.folder, self.kind = server, folder, kind
        self.model = folder / "model"
        self.model.mkdir(parents=True)

    def call(self, verb, name, path):
        os.environ["XDG_STATE_HOME"] = os.environ["XDG_CACHE_HOME"] = str(self.folder / "state")
        if self.kind == "library":
            return partial(getattr(Client(self.server.url, TOKEN), verb), name, path)
        command = [sys.executable, "-m", "modelyard", verb, name, *["-o"] * (verb == "pull"), path]
        login = os.environ | {"MODELYARD_URL": self.server.url, "MODELYARD_TOKEN": TOKEN}
        return partial(subprocess.run, command, env=login, check=True, stdout=subprocess.DEVNULL)


def run_ours(server, kind, paths, found, *, plain):
    name = server.fresh_name()
    with tempfile.TemporaryDirectory() as folder:
        pusher, puller = (Machine(server, Path(folder, each), kind) for each in ("push", "pull"))
        stored = 0
        for number, (step, path) in enumerate(zip(STEPS, paths, strict=True), 1):
            # A training run keeps its earlier files, and so the base of a difference.
            (pushed := pusher.model / step).mkdir()
            shutil.copy(path, pushed / FILE)
            found[step, "push", kind].append(measure(pusher.call("push", name, pushed / FILE)))
            stored, before = server.stored_after_packing(name), stored
            found[step, "stored"].append(stored - before)
            found[step, "pull", kind].append(measure(puller.call("pull", name, puller.model)))
            if (puller.model / FILE).read_bytes() != path.read_bytes():
                raise RuntimeError(f"the pull of {path} gave other bytes")
            if plain:
                url = f"{server.api}/models/{name}/versions/{number}/content"
                pull = partial(curl, "--oauth2-bearer", TOKEN, url, expect=path.stat().st_size)
                found[step, "pull", "curl"].append(measure(pull))


def run_theirs(mlflow, path, found):
    """It moves every file whole, so the second of a pair stands for both."""
    by_curl, by_client = mlflow.fresh_name(), mlflow.fresh_name()
    with tempfile.TemporaryDirectory() as folder:
        for verb, kind, call in (
            ("push", "curl", partial(mlflow.push, by_curl, path)),
            ("pull", "curl", partial(mlflow.pull, by_curl, path)),
            ("push", "library", partial(mlflow.client_push, by_client, path)),
            ("pull", "library", partial(mlflow.client_pull, by_client, folder)),
        ):
            found["mlflow", verb, kind].append(measure(call))
    for stored in mlflow.store.rglob(path.name):
        stored.unlink()


def spread(results):
    times = [took for took, _ in results]
    return statistics.median(times), f"{min(times):.2f} to {max(times):.2f}"


def report(pair, paths, found):
    sizes = [path.stat().st_size for path in paths]
    for step, size in zip(STEPS, sizes, strict=True):
        for verb in ("push", "pull"):
            theirs = {kind: spread(found["mlflow", verb, kind]) for kind in ("curl", "library")}
            best = min(theirs.values())

            def ours(kind, other, key=(step, verb), scale=size / sizes[-1]):
                if not (results := found[(*key, kind)]):
                    return ""
                median, between = spread(results)
                return f"{median:.2f} s ({between}), {scale * other[0] / median:.1f}x"

            wire = statistics.median(sent for _, sent in found[step, verb, "library"])
            row(
                f"{pair}, {size / 1e6:.0f} MB: {step} {verb}",
                f"{statistics.median(found[step, 'stored']) / size:.1%}" if verb == "push" else "",
                f"{wire / size:.1%}",
                f"{best[0]:.2f} s ({best[1]})",
                ours("library", best),
                ours("command", best),
                ours("curl", theirs["curl"]),
            )


def compare(args, pairs):
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    with MLflow(args.mlflow, args.workers) as mlflow:
        for link in args.links:
            shape(link)
            titles = "Stored", "On the wire", "MLflow at best", "Library", "Command", "curl"
            heading(LINKS[link], *titles)
            # On the slowest link, the link is all that counts for the others.
            slow = link == "100mbit"
            for pair, paths in pairs.items():
                found, server = defaultdict(list), Modelyard(args.workers)
                with server:
                    for turn in range(args.runs):
                        run_ours(server, "library", paths, found, plain=not slow)
                        if not (slow and turn):
                            run_theirs(mlflow, paths[-1], found)
                        if not slow:
                            run_ours(server, "command", paths, found, plain=False)
                report(pair, paths, found)


def add_arguments(parser):
    parser.add_argument("--links", nargs="+", choices=LINKS, default=list(LINKS))
    parser.add_argument("--pairs", nargs="+", choices=PAIRS, default=list(PAIRS))
    parser.add_argument("--weights", type=Path, default=ROOT / ".cache/weights")


def run(args):
    """Fetches the weights while there is a network, and goes on in a namespace."""
    args.weights.mkdir(parents=True, exist_ok=True)
    pairs = [p for p in args.pairs if all(find_weights(args.weights, each) for each in PAIRS[p])]
    for pair in set(args.pairs) - set(pairs):
        print(f"\nLeft out: {pair}. `python benchmarks/checkpoints.py {args.weights}` makes it.")
    options = ["--mlflow", args.mlflow, "--runs", args.runs, "--workers", args.workers]
    options += ["--weights", args.weights, "--links", *args.links, "--pairs", *pairs]
    apart = ["unshare", "--net", "--map-root-user", sys.executable, "-m", __name__]
    subprocess.run(list(map(str, [*apart, *options])), check=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mlflow", required=True)
    for name in ("--runs", "--workers"):
        parser.add_argument(name, type=int, required=True)
    add_arguments(parser)
    args = parser.parse_args()
    if psutil.net_if_stats()["lo"].isup:  # Only a new namespace has it down.
        sys.exit("This would slow down the machine's own loopback; use `make bench`.")
    compare(args, {p: [find_weights(args.weights, each) for each in PAIRS[p]] for p in args.pairs})


if __name__ == "__main__":
    main()
