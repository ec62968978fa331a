"""Two versions side by side. What takes longer, the diff and the weights' movement, follows."""

from fastapi import APIRouter, Request, Response

from modelyard.api.dependencies import MODEL, Caller, Ctx, Name
from modelyard.domain.diff import Snapshot
from modelyard.domain.diff.compatibility import judge
from modelyard.domain.names import ModelName, Ref, parse_version
from modelyard.errors import Forbidden, InvalidRequest, NotFound
from modelyard.services.versions import browsing, diffs, queries
from modelyard.web import movement, outline
from modelyard.web.pages.subject import Shown
from modelyard.web.rendering import render

router = APIRouter()

SIDES = ("from", "to")
MEASURED_UNASKED = 1 << 30  # Measuring reads both versions.


def _side(request: Request, side: str, name: ModelName) -> tuple[ModelName, Ref]:
    text = request.query_params.get(side, "").strip()
    return parse_version(text.removeprefix("@") or "latest", name)


@router.get(MODEL + "/compare")
def compare_page(shown: Shown, request: Request) -> Response:
    found, mistakes = [], {}
    for side in SIDES:
        try:
            found.append(
                queries.get_version(shown.ctx, shown.actor, *_side(request, side, shown.name))
            )
        except (Forbidden, InvalidRequest, NotFound) as error:
            mistakes[side] = request.query_params.get(side, ""), error.detail
    judged = None if mistakes else judge(*(Snapshot(f"{v.model}@{v.number}", v) for v in found))
    small = sum(version.size for version in found) <= MEASURED_UNASKED
    return shown.render("model/compare", sides=found, judged=judged, mistakes=mistakes, small=small)


@router.get(MODEL + "/compare/changes")
def changes_part(ctx: Ctx, actor: Caller, name: Name, request: Request) -> Response:
    old, new = (_side(request, side, name) for side in SIDES)
    with diffs.comparing(ctx, actor, old, new, False) as diff:
        return render(request, "parts/changes", actor, name=name, diff=diff)


@router.get(MODEL + "/compare/movement")
def movement_part(ctx: Ctx, actor: Caller, name: Name, request: Request) -> Response:
    old, new = (_side(request, side, name) for side in SIDES)
    with (
        diffs.comparing(ctx, actor, old, new, True) as diff,
        browsing.all_layers(ctx, actor, *new) as layers,
    ):
        blocks = movement.by_block(outline.fold(layers), diff.tensors)
        tensors = movement.measured(diff.tensors)
        return render(request, "parts/movement", actor, diff=diff, blocks=blocks, tensors=tensors)
