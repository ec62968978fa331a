from typing import Any

from fastapi import APIRouter, Request, Response

from modelyard.api.dependencies import VERSION, Caller, Ctx, Name, Ref
from modelyard.domain import display, names
from modelyard.domain.access import Actor
from modelyard.domain.description import Layer
from modelyard.domain.paging import Window
from modelyard.domain.versions import Version
from modelyard.errors import Unsupported
from modelyard.formats.registry import FORMATS
from modelyard.services.aliases import approvals
from modelyard.services.versions import queries, tensors
from modelyard.web import charts, graph
from modelyard.web.forms import ROWS
from modelyard.web.rendering import render

router = APIRouter()

GRAPH_LAYERS = 250


def _tab(request: Request, tab: str, actor: Actor, version: Version, **values: Any) -> Response:
    name = names.ModelName.parse(version.model)
    return render(request, f"version/{tab}", actor, name=name, version=version, tab=tab, **values)


def _with_holders(
    ctx: Ctx, actor: Actor, name: names.ModelName, version: Version, layers: list[Layer]
) -> list[Layer]:
    """A later page starts inside other layers."""
    return layers and queries.list_ancestors(ctx, actor, name, version.number, layers[0]) + layers


@router.get(VERSION)
def version_page(ctx: Ctx, actor: Caller, name: Name, ref: Ref, request: Request) -> Response:
    version = queries.get_version(ctx, actor, name, ref)
    layers = queries.list_layers(ctx, actor, name, version.number, Window(15))
    return _tab(
        request,
        "overview",
        actor,
        version,
        layers=layers,
        tree=display.tree(layers.items),
        approvals=approvals.list_approvals(ctx, actor, name, version.number),
        lineage=queries.list_descents(ctx, actor, name, [version.number]),
    )


@router.get(VERSION + "/layers")
def layers_page(
    ctx: Ctx, actor: Caller, name: Name, ref: Ref, request: Request, cursor: str | None = None
) -> Response:
    version = queries.get_version(ctx, actor, name, ref)
    layers = queries.list_layers(ctx, actor, name, version.number, Window(2 * ROWS, cursor))
    tree = display.tree(_with_holders(ctx, actor, name, version, layers.items))
    return _tab(request, "layers", actor, version, layers=layers, tree=tree)


@router.get(VERSION + "/graph")
def graph_page(
    ctx: Ctx, actor: Caller, name: Name, ref: Ref, request: Request, cursor: str | None = None
) -> Response:
    version = queries.get_version(ctx, actor, name, ref)
    layers = queries.list_layers(ctx, actor, name, version.number, Window(GRAPH_LAYERS, cursor))
    picture = None
    if layers.items and FORMATS[version.format].has_graph:
        picture = graph.draw(_with_holders(ctx, actor, name, version, layers.items))
    return _tab(request, "graph", actor, version, layers=layers, picture=picture)


@router.get(VERSION + "/tensors")
def tensors_page(
    ctx: Ctx, actor: Caller, name: Name, ref: Ref, request: Request, cursor: str | None = None
) -> Response:
    version = queries.get_version(ctx, actor, name, ref)
    listed = queries.list_tensors(ctx, actor, name, version.number, Window(ROWS, cursor))
    return _tab(request, "tensors", actor, version, tensors=listed)


@router.get(VERSION + "/statistics")
def statistics_part(
    ctx: Ctx, actor: Caller, name: Name, ref: Ref, request: Request, tensor: str
) -> Response:
    try:
        found = tensors.summarize(ctx, actor, name, ref, tensor, 48, None)
    except Unsupported as error:
        return render(request, "parts/statistics", actor, found=None, why=error.detail)
    bars = charts.bars(found.histogram) if found.histogram else None
    return render(request, "parts/statistics", actor, found=found, bars=bars)
