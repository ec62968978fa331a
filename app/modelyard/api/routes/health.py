from fastapi import APIRouter

from modelyard.api.dependencies import Ctx
from modelyard.services import operations

router = APIRouter(tags=["Operations"])


@router.get("/healthz")
async def get_health() -> dict[str, str]:
    """Whether the process answers."""
    return {"status": "ok"}


@router.get("/readyz")
def get_readiness(ctx: Ctx) -> dict[str, str]:
    """Whether the database and the store answer too."""
    operations.check_ready(ctx)
    return {"status": "ok"}
