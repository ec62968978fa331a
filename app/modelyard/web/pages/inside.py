"""The tabs that look inside a version: its layers, its graph and its tensors."""

from fastapi import APIRouter, Request, Response
from pydantic_core import to_json

from modelyard.api.dependencies import VERSION, Caller, Ctx, Name, Ref, Text
from modelyard.domain.paging import Window
from modelyard.errors import NotFound, Unsupported
from modelyard.services.versions import browsing, queries, tensors
from modelyard.web import charts, outline
from modelyard.web.address import ROWS
from modelyard.web.pages.subject import Shown, Subject
from modelyard.web.rendering import HEADERS, render

router = APIRouter()

TREE_ROWS, GRAPH_BOXES, BINS, WORDS = 30, 16, 48, 20


@router.get(VERSION + "/layers")
def layers_page(shown: Shown, q: Text = "", layer: str = "", cursor: str | None = None) -> Response:
    """A tree; or a list, for a search and for a model with too many layers to fold."""
    if not q:
        with browsing.all_layers(*shown.key) as layers:
            if layers:
                return _tree(shown, outline.fold(layers), layer)
    page = browsing.find_layers(*shown.key, q.split()[:WORDS], Window(ROWS, cursor))
    return shown.render("model/layers", page=page)


def _tree(shown: Subject, boxes: list[outline.Box], chosen: str) -> Response:
    opened = outline.first_opened(boxes, TREE_ROWS)
    for box in boxes:
        if box.layer and box.layer.path == chosen:
            opened |= {holder.id for holder in box.holders()}
    return shown.render("model/layers", page=None, top=boxes[0], opened=opened)


@router.get(VERSION + "/layers/{box}")
def block_part(shown: Shown, box: int) -> Response:
    with browsing.all_layers(*shown.key) as layers:
        boxes = outline.fold(layers)
        if not 0 <= box < len(boxes):
            raise NotFound("the model has no such block")
        return shown.render("parts/block", top=boxes[box], opened=())


@router.get(VERSION + "/layer")
def layer_part(shown: Shown, layer: str) -> Response:
    return shown.render("parts/layer", wiring=browsing.wiring(*shown.key, layer))


@router.get(VERSION + "/graph")
def graph_page(shown: Shown) -> Response:
    return shown.render("model/graph")


@router.get(VERSION + "/graph.json")
def graph_data(ctx: Ctx, actor: Caller, name: Name, ref: Ref) -> Response:
    """Null for a model with no layers, or with too many to draw."""
    version = queries.get_version(ctx, actor, name, ref)
    with browsing.all_layers(ctx, actor, name, version.number) as layers:
        drawn = to_json(outline.graph(version, layers, GRAPH_BOXES) if layers else None)
    return Response(drawn, headers=HEADERS, media_type="application/json")


@router.get(VERSION + "/tensors")
def tensors_page(shown: Shown, q: Text = "", cursor: str | None = None) -> Response:
    page = browsing.find_tensors(*shown.key, q.split()[:WORDS], Window(ROWS, cursor))
    return shown.render("model/tensors", page=page)


@router.get(VERSION + "/statistics")
def statistics_part(
    ctx: Ctx, actor: Caller, name: Name, ref: Ref, request: Request, tensor: str
) -> Response:
    try:
        found = tensors.summarize(ctx, actor, name, ref, tensor, BINS, None)
    except Unsupported as error:
        return render(request, "parts/statistics", actor, found=None, why=error.detail)
    bars = charts.bars(found.histogram) if found.histogram else None
    return render(request, "parts/statistics", actor, found=found, bars=bars)
