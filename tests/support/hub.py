"""The real huggingface_hub in a process of its own, since it reads its settings on import."""

import json
import os
import subprocess
import sys

from tests.support.programs import TOKEN

QUIET = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_UPDATE_CHECK": "1",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "DO_NOT_TRACK": "true",
}
_LOOP = """
import json, logging, sys
import huggingface_hub as h
warnings, answers, sys.stdout = [], sys.stdout, sys.stderr
h.logging.get_logger().addHandler(handler := logging.Handler())
handler.emit = lambda record: warnings.append(record.getMessage())
for line in sys.stdin:
    try:
        answer = {"value": eval(json.loads(line))}
    except Exception as error:
        answer = {"error": f"{type(error).__name__}: {error} {error.__cause__ or ''}"}
    print(json.dumps(answer, default=str), file=answers, flush=True)
"""


class Hub:
    """Call it with an expression, in which `h` is the library."""

    def __init__(self, url, folder, token=TOKEN, **variables):
        self.folder = folder
        own = {"HF_ENDPOINT": url, "HF_HOME": str(folder / "hub"), "HF_HUB_DISABLE_XET": "1"}
        others = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        self._environment = others | QUIET | own | {"HF_TOKEN": token} | variables
        self._process = subprocess.Popen(
            [sys.executable, "-c", _LOOP],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=self._environment,
            cwd=folder,
            text=True,
        )

    def _ask(self, expression):
        print(json.dumps(expression), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())

    def __call__(self, expression):
        answer = self._ask(expression)
        assert "error" not in answer, answer["error"]
        return answer["value"]

    def error(self, expression):
        answer = self._ask(expression)
        assert "error" in answer, answer
        return answer["error"]

    def command(self, *arguments):
        """The `hf` program."""
        return subprocess.run(
            [sys.executable, "-m", "huggingface_hub.cli.hf", *arguments],
            env=self._environment,
            cwd=self.folder,
            capture_output=True,
            text=True,
            timeout=120,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.communicate()
