from fastapi import APIRouter
from fastapi.responses import PlainTextResponse

from modelyard.api import observing
from modelyard.api.dependencies import Ctx
from modelyard.api.threads import urgent
from modelyard.services.upkeep import startup

router = APIRouter(tags=["Operations"])


@router.get("/healthz")
async def get_health() -> dict[str, str]:
    """Whether the process answers."""
    return {"status": "ok"}


@router.get("/readyz")
@urgent
def get_readiness(ctx: Ctx) -> dict[str, str]:
    """Whether the database and the store answer too."""
    startup.check_ready(ctx)
    return {"status": "ok"}


@router.get("/metrics", response_class=PlainTextResponse)
@urgent
def get_metrics() -> PlainTextResponse:
    """For Prometheus, summed over this replica's workers."""
    return PlainTextResponse(observing.exposition())
