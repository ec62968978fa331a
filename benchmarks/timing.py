import os
import statistics
import time


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def median(call, runs):
    return statistics.median(seconds(call) for _ in range(runs))


def in_turns(contenders, runs, measure):
    """The median of `measure(contender)` for each. The first turn only warms up."""
    found = [[] for _ in contenders]
    for _ in range(runs + 1):
        for each, values in zip(contenders, found, strict=True):
            os.sync()  # One side's unflushed writes must not slow the other.
            values.append(measure(each))
    return [statistics.median(values[1:]) for values in found]


def ms(value):
    return f"{value * 1000:,.{1 if value < 0.1 else 0}f} ms"


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def heading(*cells):
    print()
    row(*cells)
    print("|---" * len(cells) + "|")
