import statistics
import tempfile
import time


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def median(call, runs):
    return statistics.median(seconds(call) for _ in range(runs))


def warm_memory():
    """A virtual machine may give free pages back to its host, and be slow to get them again."""
    with tempfile.TemporaryFile(buffering=0) as file:
        file.writelines([bytes(8 << 20)] * 100)


def in_turns(contenders, runs, measure):
    return list(map(statistics.median, all_turns(contenders, runs, measure)))


def all_turns(contenders, runs, measure):
    """The results of `measure(contender)` for each. The first turn only warms up."""
    found = {each: [] for each in contenders}
    for turn in range(runs + 1):
        for each in contenders[:: -1 if turn % 2 else 1]:
            found[each].append(measure(each))
    return [values[1:] for values in found.values()]


def ms(value):
    return f"{value * 1000:,.{1 if value < 0.1 else 0}f} ms"


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def heading(*cells):
    print()
    row(*cells)
    print("|---" * len(cells) + "|")
