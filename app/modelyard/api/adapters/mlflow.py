"""What MLflow's client asks of a registry to download `models:/team--model@alias`."""

from collections.abc import Mapping
from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from modelyard.api import problems
from modelyard.api.dependencies import Caller, Ctx
from modelyard.api.sending import send
from modelyard.domain.names import LATEST, ModelName, Ref, parse_ref
from modelyard.domain.versions import Version
from modelyard.errors import InvalidRequest, ModelyardError
from modelyard.services.versions import downloads, queries

_ERROR_CODES = {
    "not_found": "RESOURCE_DOES_NOT_EXIST",
    "invalid_request": "INVALID_PARAMETER_VALUE",
    "unauthenticated": "UNAUTHENTICATED",
    "forbidden": "PERMISSION_DENIED",
    "unavailable": "TEMPORARILY_UNAVAILABLE",
}


def _dialect(error: ModelyardError) -> tuple[Mapping[str, str], Mapping[str, Any]]:
    return {}, {
        "error_code": _ERROR_CODES.get(error.code, "INTERNAL_ERROR"),
        "message": error.detail,
    }


router = APIRouter(
    prefix="/api/2.0", include_in_schema=False, dependencies=[problems.speaking(_dialect)]
)


class LatestIn(BaseModel):
    name: str
    stages: list[str] = []


def _name(text: str) -> ModelName:
    """MLflow reads a slash as the start of a stage, and no name of ours has two hyphens."""
    if "--" not in text and "/" not in text:
        raise InvalidRequest(f"write the model {text[:100]!r} as namespace--name")
    return ModelName.parse(text.replace("--", "/", 1))


def _shown(version: Version) -> dict[str, Any]:
    return {
        "name": version.model.replace("/", "--"),
        "version": str(version.number),
        "current_stage": "None",
        "status": "READY",
        "description": version.description,
        "aliases": version.aliases,
        "creation_timestamp": int(version.created_at.timestamp() * 1000),
        "tags": [{"key": key, "value": value} for key, value in version.tags.items()],
    }


def _artifact(path: str) -> tuple[ModelName, Ref, str]:
    name, ref, rest = [*path.split("/", 2), "", ""][:3]
    return _name(name), parse_ref(ref), rest


@router.get("/mlflow/registered-models/get")
def mlflow_model(ctx: Ctx, actor: Caller, name: str) -> dict[str, Any]:
    model = queries.get_model(ctx, actor, _name(name))
    return {"registered_model": {"name": name, "description": model.description}}


@router.get("/mlflow/registered-models/alias")
def mlflow_alias(ctx: Ctx, actor: Caller, name: str, alias: str) -> dict[str, Any]:
    return {"model_version": _shown(queries.get_version(ctx, actor, _name(name), parse_ref(alias)))}


@router.get("/mlflow/model-versions/get")
def mlflow_version(ctx: Ctx, actor: Caller, name: str, version: str) -> dict[str, Any]:
    return mlflow_alias(ctx, actor, name, version)


@router.post("/mlflow/registered-models/get-latest-versions")
def mlflow_latest(ctx: Ctx, actor: Caller, body: LatestIn) -> dict[str, Any]:
    if any(stage.lower() != "none" for stage in body.stages):
        raise InvalidRequest("there are no stages here; use an alias, as in models:/name@prod")
    return {"model_versions": [_shown(queries.get_version(ctx, actor, _name(body.name), LATEST))]}


@router.get("/mlflow/model-versions/get-download-uri")
def mlflow_location(
    ctx: Ctx, actor: Caller, name: str, version: str, request: Request
) -> dict[str, str]:
    found = _shown(queries.get_version(ctx, actor, _name(name), parse_ref(version)))
    path = f"{found['name']}/{found['version']}"
    return {"artifact_uri": str(request.url_for("mlflow_file", path=path))}


@router.get("/mlflow-artifacts/artifacts")
def mlflow_folder(ctx: Ctx, actor: Caller, path: str) -> dict[str, Any]:
    name, ref, folder = _artifact(path)
    files = [
        {"path": at.rpartition("/")[2], "is_dir": not file, "file_size": file.size if file else 0}
        for at, file in queries.get_version(ctx, actor, name, ref).listing(folder).items()
    ]
    return {"files": files}


@router.get("/mlflow-artifacts/artifacts/{path:path}")
def mlflow_file(ctx: Ctx, actor: Caller, path: str, request: Request) -> Response:
    return send(ctx, request, downloads.file(ctx, actor, *_artifact(path)))
