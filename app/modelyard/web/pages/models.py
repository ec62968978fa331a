from collections import Counter

from fastapi import APIRouter, Request, Response

from modelyard.api.dependencies import MODEL, AliasName, Caller, Ctx, Name, Text
from modelyard.domain.names import parse_ref, parse_version
from modelyard.domain.paging import Window
from modelyard.domain.promotion import Check
from modelyard.errors import GateFailed
from modelyard.services.aliases import moves as alias_moves
from modelyard.services.versions import diffs, queries
from modelyard.web import charts
from modelyard.web.rendering import render

router = APIRouter()

VERSIONS, MOVES, PLOTTED = 20, 10, 200


@router.get(MODEL)
def model_page(
    ctx: Ctx,
    actor: Caller,
    name: Name,
    request: Request,
    cursor: str | None = None,
    moves: str | None = None,
    metric: Text = "",
) -> Response:
    versions = queries.list_versions(ctx, actor, name, Window(VERSIONS, cursor))
    numbers = [version.number for version in versions.items]
    used = Counter(key for version in versions.items for key in version.metrics)
    metrics = [key for key, _ in used.most_common()]
    metric = metric or next(iter(metrics), "")
    series = queries.metric_series(ctx, actor, name, metric, max(numbers, default=0), PLOTTED)
    return render(
        request,
        "model",
        actor,
        name=name,
        model=(model := queries.get_model(ctx, actor, name)),
        placed={each: alias_moves.look_up(ctx, actor, name, each, None) for each in model.aliases},
        versions=versions,
        metrics=metrics,
        metric=metric,
        plot=charts.line(series) if series else None,
        moves=alias_moves.history(ctx, actor, name, None, Window(MOVES, moves)),
        lineage=queries.list_descents(ctx, actor, name, numbers),
    )


@router.get(MODEL + "/compare")
def compare_page(ctx: Ctx, actor: Caller, name: Name, request: Request) -> Response:
    asked = request.query_params
    named = (parse_version(asked.get(side) or "latest", name) for side in ("from", "to"))
    old, new = (queries.get_version(ctx, actor, *each) for each in named)
    before, after = (parse_version(f"{each.model}@{each.number}") for each in (old, new))
    diff = diffs.diff(ctx, actor, before, after, "movement" in asked)
    return render(request, "compare", actor, name=name, old=old, new=new, diff=diff)


@router.get(MODEL + "/promote")
def promote_page(
    ctx: Ctx, actor: Caller, name: Name, request: Request, alias: AliasName, version: str = ""
) -> Response:
    """A dry run, to confirm. Without a version it is a rollback."""
    current = queries.get_model(ctx, actor, name).aliases.get(alias)
    trial = alias_moves.Request(alias, current, dry_run=True)
    number = queries.get_version(ctx, actor, name, parse_ref(version)).number if version else None
    try:
        outcome = (
            alias_moves.promote(ctx, actor, name, number, trial)
            if number
            else alias_moves.roll_back(ctx, actor, name, trial)
        )
        checks, number = outcome.checks, outcome.version
        seen = getattr(outcome, "revision", "")
    except GateFailed as refusal:
        checks = [Check(**check) for check in refusal.facts["checks"]]
        number = refusal.facts["candidate"]
        seen = refusal.facts.get("revision", "")
    shown = {"alias": alias, "current": current, "number": number, "checks": checks}
    shown["seen"] = seen
    return render(request, "promote", actor, name=name, rollback=not version, **shown)
