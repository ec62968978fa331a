"""What the Hub has and Modelyard has not. These routes come last, and take what is left."""

from fastapi import APIRouter

from modelyard.api.adapters.huggingface.dialect import REPOSITORY
from modelyard.api.dependencies import Caller
from modelyard.errors import NotFound, Unsupported

router = APIRouter()

_ANY = ["GET", "POST", "PUT", "PATCH", "DELETE"]


def _refuse(methods: list[str], path: str, reason: str) -> None:
    async def hub_unsupported(actor: Caller) -> None:
        raise Unsupported(reason)

    router.add_api_route(path, hub_unsupported, methods=methods)


_refuse(
    ["POST", "DELETE"],
    REPOSITORY + "/tag/{revision:path}",
    "a tag is a label, which only `modelyard push --label` gives; use create_branch for an alias",
)
_refuse(["DELETE"], "/api/repos/delete", "delete a model with `modelyard rm`")
_refuse(["POST"], "/api/repos/move", "give a model another name with `modelyard copy`")
_refuse(["PUT"], REPOSITORY + "/settings", "a model's namespace says who can read it")
_refuse(_ANY, REPOSITORY + "/discussions", "Modelyard has no pull requests or discussions")
_refuse(_ANY, REPOSITORY + "/{rest:path}", "Modelyard does not support this call of the Hub")
for _kind in ("datasets", "spaces"):
    for _path in (f"/api/{_kind}", f"/api/{_kind}/{{rest:path}}"):
        _refuse(_ANY, _path, f"Modelyard keeps models, and no {_kind}")


@router.get("/api/models/{name}")
@router.api_route("/{name}/resolve/{rest:path}", methods=["GET", "HEAD"])
async def hub_bare_name(actor: Caller) -> None:
    """Such as `gpt2`. Of a plain 404, the client would say that the network is down."""
    raise NotFound(
        "HF_ENDPOINT is Modelyard, which has no public models and names its own as team/model",
        missing="model",
    )
