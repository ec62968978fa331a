"""The dry run of a promotion or a rollback, and the form that confirms just what it showed."""

from fastapi import APIRouter, Response

from modelyard.api.dependencies import MODEL
from modelyard.domain.gates import Check
from modelyard.domain.names import parse_new_ref, parse_ref
from modelyard.errors import Conflict, Forbidden, GateFailed, InvalidRequest, NotFound
from modelyard.services.aliases import moves
from modelyard.web.pages.subject import Shown

router = APIRouter()


@router.get(MODEL + "/promote")
def promote_page(shown: Shown, alias: str = "", version: str = "") -> Response:
    """Without a version it is a rollback."""
    whose, rollback = (shown.ctx, shown.actor, shown.name), not version
    try:
        alias = parse_new_ref("alias", alias)
        current = shown.model.aliases.get(alias)
        trial = moves.Request(alias, current, dry_run=True)
        outcome = (
            moves.roll_back(*whose, trial)
            if rollback
            else moves.promote(*whose, parse_ref(version.removeprefix("@")), trial)
        )
        checks, number, seen = outcome.checks, outcome.version, outcome.revision
    except GateFailed as refusal:
        checks = [Check(**check) for check in refusal.facts["checks"]]
        number, seen = refusal.facts["candidate"], refusal.facts["revision"]
    except (Conflict, Forbidden, InvalidRequest, NotFound) as error:
        mistakes = {"alias": (alias, error.detail)}
        return shown.render("model/promote", rollback=rollback, mistakes=mistakes, error=error)
    return shown.render(
        "model/promote",
        rollback=rollback,
        alias=alias,
        current=current,
        number=number,
        checks=checks,
        seen=seen,
    )
