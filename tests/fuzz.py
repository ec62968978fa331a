"""Coverage-guided fuzzing of the readers: `python -m tests.fuzz -max_total_time=300`.

Needs the `atheris` package. Any outcome but a description or InvalidModel is a finding.
"""

import contextlib
import hashlib
import json
import os
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["modelyard"]):
    from modelyard import formats
    from modelyard.errors import InvalidModel
    from modelyard.formats.keras import hdf5
    from tests.support import corpus, exports, models

hdf5._parser.seconds = 1  # Some damage sends the HDF5 library into an endless loop.

SEPARATOR = b"<next file>"
NAMES = {path.encode() for case in models.CASES.values() for path in case.files}


def read(data):
    """Each file is its name, a newline and its content."""
    files = {}
    for index, part in enumerate(data.split(SEPARATOR, 4)):
        name, _, part = part.partition(b"\n")
        if part.startswith(b"\0\0\x0e\x89") and len(data) % 4:  # Get past the checksum, mostly.
            part = part[:-16] + hashlib.md5(part[:-20]).digest()
        files[name.decode() if name in NAMES else f"file{index}"] = memoryview(part)
    # Checksums would keep nearly every change from the readers behind them.
    opened = [formats.File(path, part, verified=len(data) % 8 > 0) for path, part in files.items()]
    for input_shapes in ((), [(2, 4)]):
        with contextlib.suppress(InvalidModel):
            model = formats.inspect(opened, input_shapes).description
            json.dumps(asdict(model), allow_nan=False)


def seeds():
    """FUZZ_SEEDS keeps to some: `bigdl`, `others`, or formats such as `pytorch,pickle`."""
    wanted = os.environ.get("FUZZ_SEEDS")
    groups = [("bigdl", [("", part) for part in case.files.values()]) for case in corpus.CASES]
    groups += [("others", [("", sample)]) for sample in exports.samples()]
    groups += [(case.format, case.files.items()) for case in models.CASES.values()]
    for kind, files in groups:
        if not wanted or kind in wanted.split(","):
            yield SEPARATOR.join(name.encode() + b"\n" + part for name, part in files)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for index, seed in enumerate(seed for seed in seeds() if len(seed) < 30_000):
            Path(folder, str(index)).write_bytes(seed)
        limits = ["-timeout=10", "-malloc_limit_mb=200", "-rss_limit_mb=1000", "-max_total_time=60"]
        atheris.Setup([sys.argv[0], *limits, *sys.argv[1:], folder], read)
        atheris.Fuzz()
