from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from modelyard.api.dependencies import VERSION, Caller, Ctx, Name, Ref
from modelyard.api.sending import download_route, send
from modelyard.domain.statistics import Statistics
from modelyard.services.versions import tensors

router = APIRouter(tags=["Tensors"])


@download_route(router, VERSION + "/tensors/{tensor:path}")
def get_tensor(
    ctx: Ctx,
    actor: Caller,
    name: Name,
    ref: Ref,
    tensor: str,
    request: Request,
    dequantize: Annotated[bool, Query(description="Give an int8 weight as float32.")] = False,
) -> Response:
    """One tensor as a `.npy` file."""
    return send(ctx, request, tensors.as_npy(ctx, actor, name, ref, tensor, dequantize))


@download_route(router, VERSION + "/tensors.safetensors")
def get_all_tensors(ctx: Ctx, actor: Caller, name: Name, ref: Ref, request: Request) -> Response:
    """All tensors of numbers as one safetensors file."""
    return send(ctx, request, tensors.as_safetensors(ctx, actor, name, ref))


@router.get(VERSION + "/statistics/{tensor:path}")
def get_statistics(
    ctx: Ctx,
    actor: Caller,
    name: Name,
    ref: Ref,
    tensor: str,
    bins: Annotated[int, Query(ge=1, le=1000)] = 32,
    k: Annotated[int | None, Query(ge=1, description="Find the k-th largest magnitude.")] = None,
) -> Statistics:
    return tensors.summarize(ctx, actor, name, ref, tensor, bins, k)
