"""Coverage-guided fuzzing of the readers: `python -m tests.fuzz -max_total_time=300`.

Needs the `atheris` package. Any outcome but a description or InvalidModel is a finding.
"""

import contextlib
import hashlib
import os
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["modelyard"]):
    from modelyard.errors import InvalidModel
    from tests.support import corpus, exports

SEPARATOR = b"<next file>"


def read(data):
    files = {f"file{index}": part for index, part in enumerate(data.split(SEPARATOR, 3))}
    for name, part in files.items():
        if part.startswith(b"\0\0\x0e\x89") and len(data) % 4:  # Get past the checksum, mostly.
            files[name] = part[:-16] + hashlib.md5(part[:-20]).digest()
    for input_shapes in ((), [(2, 4)]):
        with contextlib.suppress(InvalidModel):
            corpus.inspect(files, input_shapes)


def seeds():
    """Those of BigDL, then those of the other formats. FUZZ_SEEDS=others takes only the latter."""
    for case in corpus.CASES if os.environ.get("FUZZ_SEEDS") != "others" else ():
        yield SEPARATOR.join(case.files.values())
    yield from exports.samples()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for index, seed in enumerate(seed for seed in seeds() if len(seed) < 12_000):
            Path(folder, str(index)).write_bytes(seed)
        limits = ["-timeout=5", "-malloc_limit_mb=200", "-rss_limit_mb=1000", "-max_total_time=60"]
        atheris.Setup([sys.argv[0], *limits, *sys.argv[1:], folder], read)
        atheris.Fuzz()
