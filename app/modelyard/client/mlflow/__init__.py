"""The plugin that makes `modelyard://NAMESPACE` a registry for MLflow, and the import from MLflow.

MLflow loads these two entry points while it is itself being imported, so they import it late.
"""

from typing import Any


def registry_store(store_uri: str, tracking_uri: str | None = None) -> Any:
    from modelyard.client.mlflow.store import RegistryStore

    return RegistryStore(store_uri, tracking_uri)


def artifact_repository(artifact_uri: str, **_: Any) -> Any:
    from modelyard.client.mlflow.artifacts import VersionArtifacts

    return VersionArtifacts(artifact_uri)
