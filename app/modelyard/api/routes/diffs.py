from typing import Annotated

from fastapi import APIRouter, Query, Response

from modelyard.api import large_answers
from modelyard.api.dependencies import MODEL, Caller, Ctx, Name
from modelyard.domain.diff import Diff
from modelyard.domain.names import parse_version
from modelyard.services.versions import diffs

router = APIRouter(tags=["Models and versions"])


@router.get(MODEL + "/diff", response_model=Diff)
def get_diff(
    ctx: Ctx,
    actor: Caller,
    name: Name,
    old: Annotated[str, Query(alias="from", description="A ref, or `team/model@ref`.")],
    new: Annotated[str, Query(alias="to", description="A ref, or `team/model@ref`.")] = "latest",
    movement: Annotated[bool, Query(description="Measure how far changed tensors moved.")] = False,
) -> Response:
    """What changed, and whether callers of `from` can call `to`."""
    sides = parse_version(old, name), parse_version(new, name)
    with diffs.comparing(ctx, actor, *sides, movement) as found:
        return large_answers.answer(ctx, actor.name, found)
