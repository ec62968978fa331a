"""The files of `modelyard://NAMESPACE/MODEL/NUMBER[/PATH]`, where `models:/` URIs lead."""

import posixpath
import shutil
import tempfile
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from mlflow.entities import FileInfo
from mlflow.store.artifact.artifact_repo import ArtifactRepository

from modelyard.client.mlflow.session import client, translating
from modelyard.domain.mlflow.names import parse_number
from modelyard.domain.mlflow.view import entries
from modelyard.errors import InvalidRequest, Unsupported


class VersionArtifacts(ArtifactRepository):
    def _locate(self, path: str | None) -> tuple[str, str]:
        """The version, and the path within it. MLflow may cut a URI anywhere into these two."""
        uri = urlsplit(self.artifact_uri, allow_fragments=False)
        parts = [part for part in f"{uri.path}/{path or ''}".split("/") if part not in ("", ".")]
        if len(parts) < 2:
            raise InvalidRequest(f"write {self.artifact_uri} as modelyard://NAMESPACE/MODEL/NUMBER")
        return f"{uri.netloc}/{parts[0]}@{parse_number(parts[1])}", "/".join(parts[2:])

    @translating()
    def list_artifacts(self, path: str | None = None) -> list[Any]:
        version, inner = self._locate(path)
        return [
            FileInfo(posixpath.join(path or "", entry), size is None, size)
            for entry, size in entries(client().resolve(version), inner).items()
        ]

    @translating()
    def download_artifacts(self, artifact_path: str | None, dst_path: str | None = None) -> str:
        """As a pull, which checks each file's SHA-256 and reuses what the folder holds."""
        version, inner = self._locate(artifact_path)
        root = Path(dst_path or tempfile.mkdtemp()).absolute()
        target = root / (artifact_path or "").strip("/")
        if not inner:
            client().pull(version, target, force=True)
            return str(target)
        root.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=root) as staging:
            client().pull(version, staging, only=[inner])
            pulled = Path(staging, inner)
            if pulled.is_dir():
                shutil.copytree(pulled, target, copy_function=shutil.move, dirs_exist_ok=True)
            else:
                target = target if artifact_path else root / pulled.name
                target.parent.mkdir(parents=True, exist_ok=True)
                pulled.replace(target)
        return str(target)

    def _download_file(self, remote_file_path: str, local_path: str) -> None:
        with tempfile.TemporaryDirectory() as staging:
            shutil.move(self.download_artifacts(remote_file_path, staging), local_path)

    @translating()
    def _refuse(self, *_: Any, **__: Any) -> None:
        raise Unsupported(f"the files of {self.artifact_uri} cannot change; register a new version")

    log_artifact = log_artifacts = delete_artifacts = _refuse
