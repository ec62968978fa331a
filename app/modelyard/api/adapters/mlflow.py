"""What MLflow's client asks of a registry to read `models:/team--model@alias` with no plugin,
and the one route that the plugin needs beside the API."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response
from pydantic import BaseModel, Field, ValidationError

from modelyard.api import problems
from modelyard.api.dependencies import Caller, Ctx, NamespaceName
from modelyard.api.guards import limit_body
from modelyard.api.sending import send
from modelyard.api.threads import urgent
from modelyard.domain.access import Actor
from modelyard.domain.mlflow.names import parse_number
from modelyard.domain.mlflow.view import MAX_STAGED_MODELS, Fields, View, entries, error_fields
from modelyard.domain.names import ModelName, parse_name, parse_version
from modelyard.domain.versions import Model, Version
from modelyard.errors import InvalidRequest, Unsupported
from modelyard.runtime.context import Context
from modelyard.services.versions import downloads, queries, stages

_SEPARATOR = "--"  # MLflow reads a slash as the start of a stage, and no namespace has this.
_MAX_BODY_BYTES = 8192  # Several times the longest name with every stage.

_plain = APIRouter(
    prefix="/api/2.0",
    dependencies=[problems.speaking(lambda error: ({}, error_fields(error)))],
)


@dataclass(frozen=True)
class _Catalog:
    ctx: Context
    actor: Actor

    def model(self, model: str) -> Model:
        return queries.get_model(self.ctx, self.actor, ModelName.parse(model))

    def resolve(self, version: str) -> Version:
        return queries.get_version(self.ctx, self.actor, *parse_version(version))

    def staged(self, models: Sequence[str]) -> list[Version]:
        return stages.newest(self.ctx, self.actor, list(map(ModelName.parse, models)))


def _open(ctx: Context, actor: Actor, name: str) -> tuple[View, Model]:
    first, separator, rest = name.partition(_SEPARATOR)
    if not separator:
        raise InvalidRequest(f"write the model {name[:100]!r} as namespace{_SEPARATOR}name")
    namespace = parse_name("namespace", first)
    view = View(_Catalog(ctx, actor), namespace, namespace + _SEPARATOR)
    return view, view.find(rest)


class LatestIn(BaseModel):
    name: str
    stages: list[str] = Field([], max_length=20, fail_fast=True)


async def _latest_in(request: Request, _: Caller) -> LatestIn:
    """FastAPI would parse the whole body before it knows the caller or this limit."""
    limit_body(request, _MAX_BODY_BYTES)
    try:
        return LatestIn.model_validate_json(await request.body())
    except ValidationError as error:
        cause = error.errors()[0]
        raise InvalidRequest(f"{'.'.join(map(str, cause['loc']))}: {cause['msg']}") from None


@_plain.get("/mlflow/registered-models/get")
@urgent
def mlflow_model(ctx: Ctx, actor: Caller, name: str) -> Fields:
    view, model = _open(ctx, actor, name)
    return {"registered_model": next(view.with_latest([model]))}


@_plain.get("/mlflow/registered-models/alias")
@urgent
def mlflow_alias(ctx: Ctx, actor: Caller, name: str, alias: str) -> Fields:
    view, model = _open(ctx, actor, name)
    return {"model_version": view.version_fields(model, view.aliased(model, alias))}


@_plain.get("/mlflow/model-versions/get")
@urgent
def mlflow_version(ctx: Ctx, actor: Caller, name: str, version: str) -> Fields:
    view, model = _open(ctx, actor, name)
    return {"model_version": view.version_fields(model, view.version(model, version))}


@_plain.get("/mlflow/registered-models/get-latest-versions")
def mlflow_latest(ctx: Ctx, actor: Caller, asked: Annotated[LatestIn, Query()]) -> Fields:
    view, model = _open(ctx, actor, asked.name)
    return {"model_versions": view.latest(model, asked.stages)}


@_plain.post("/mlflow/registered-models/get-latest-versions")
def mlflow_latest_posted(
    ctx: Ctx, actor: Caller, asked: Annotated[LatestIn, Depends(_latest_in)]
) -> Fields:
    return mlflow_latest(ctx, actor, asked)


@_plain.get("/mlflow/model-versions/get-download-uri")
@urgent
def mlflow_location(ctx: Ctx, actor: Caller, name: str, version: str, request: Request) -> Fields:
    view, model = _open(ctx, actor, name)
    path = f"{model.name.replace('/', _SEPARATOR)}/{view.version(model, version).number}"
    return {"artifact_uri": str(request.url_for("mlflow_file", path=path))}


def _artifact(path: str) -> tuple[ModelName, int, str]:
    name, number, rest = [*path.split("/", 2), "", ""][:3]
    return ModelName.parse(name.replace(_SEPARATOR, "/", 1)), parse_number(number), rest


@_plain.get("/mlflow-artifacts/artifacts")
def mlflow_folder(ctx: Ctx, actor: Caller, path: str) -> Fields:
    name, number, folder = _artifact(path)
    files = [
        {"path": entry, "is_dir": size is None} | ({} if size is None else {"file_size": size})
        for entry, size in entries(queries.get_version(ctx, actor, name, number), folder).items()
    ]
    return {"files": files}


@_plain.get("/mlflow-artifacts/artifacts/{path:path}")
def mlflow_file(ctx: Ctx, actor: Caller, path: str, request: Request) -> Response:
    return send(ctx, request, downloads.file(ctx, actor, *_artifact(path)))


@_plain.api_route("/mlflow{call:path}", methods=["GET", "POST", "PUT", "PATCH", "DELETE"])
async def mlflow_other(call: str, request: Request) -> None:
    advice = (
        "only reads models by name without its plugin; install modelyard-client, and set "
        "MLFLOW_REGISTRY_URI=modelyard://NAMESPACE"
        if call.startswith(("/registered-models/", "/model-versions/"))
        else "is a model registry only; point MLFLOW_TRACKING_URI at an MLflow server"
    )
    raise Unsupported(f"{request.method} mlflow{call[:100]} is not supported: Modelyard {advice}")


router = APIRouter(include_in_schema=False)
router.include_router(_plain)


@router.get("/api/v1/namespaces/{namespace}/mlflow-stages")
@urgent
def mlflow_stages(
    ctx: Ctx,
    actor: Caller,
    namespace: NamespaceName,
    name: Annotated[list[str], Query(max_length=MAX_STAGED_MODELS)],
) -> list[Version]:
    return stages.newest(ctx, actor, [ModelName.of(namespace, each) for each in name])
