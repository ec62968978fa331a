"""Builds modelyard-client from the product's own sources, without the server's."""

import runpy
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

SERVER = (
    *("api", "app.py", "catalog", "logs.py", "runtime", "services", "settings.py", "store", "web"),
    *("cli/admin.py", "cli/serve.py", "cli/startup.py"),
)

_HERE = Path(__file__).resolve().parent
# A source distribution has the sources in its own folder.
_ROOT = _HERE if (_HERE / "app").is_dir() else _HERE.parents[1]
_PACKAGE = _ROOT / "app/modelyard"


def read_version() -> str:
    return str(runpy.run_path(str(_PACKAGE / "__init__.py"))["__version__"])


class Sources(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        wheel = self.target_name == "wheel"
        for path in _PACKAGE.rglob("*"):
            name = path.relative_to(_PACKAGE).as_posix()
            unwanted = name in SERVER or name.partition("/")[0] in SERVER or "__pycache__" in name
            if path.is_file() and not unwanted:
                prefix = "modelyard" if wheel else "app/modelyard"
                build_data["force_include"][str(path)] = f"{prefix}/{name}"
        build_data["extra_metadata" if wheel else "force_include"][f"{_ROOT}/LICENSE"] = "LICENSE"
