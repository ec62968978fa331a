"""The files that are generated and committed. `make generate` writes them."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]


def protobuf_code():
    with tempfile.TemporaryDirectory() as folder:
        outputs = [f"--python_out={folder}", f"--pyi_out={folder}"]
        command = [sys.executable, "-m", "grpc_tools.protoc", "-Iproto", *outputs, "bigdl.proto"]
        subprocess.run(command, cwd=ROOT, check=True)
        package = ROOT / "app/modelyard/formats/bigdl"
        return {package / file.name: file.read_text() for file in Path(folder).iterdir()}


def openapi():
    from modelyard.app import create_app  # Needs the protobuf code.

    return {ROOT / "openapi/openapi.json": json.dumps(create_app().openapi(), indent=2) + "\n"}


if __name__ == "__main__":
    for generate in (protobuf_code, openapi):
        for path, text in generate().items():
            path.write_text(text)
