from fastapi import APIRouter, Request, Response

from modelyard.api.dependencies import Caller, Ctx, NamespaceName
from modelyard.api.filters import SearchQuery
from modelyard.domain.paging import Window
from modelyard.domain.paths import SKIPPED_NAME
from modelyard.services.access import namespaces
from modelyard.services.versions import queries
from modelyard.web.forms import filters
from modelyard.web.rendering import render

router = APIRouter()


@router.get("/")
def home_page(ctx: Ctx, actor: Caller, request: Request, more: str | None = None) -> Response:
    """`more` is the cursor of the models, and `cursor` that of the versions."""
    query = filters(request, SearchQuery)
    wanted, given = query.parse(), set(query.model_dump(exclude_defaults=True))
    filtered = bool(given - {"q", "namespace", "limit", "cursor"})
    models = versions = None
    if not filtered and not query.cursor:
        window = Window(query.limit, more)
        models = queries.list_models(
            ctx, actor, window, next(iter(query.namespace), None), wanted.words
        )
    if (filtered or wanted.words) and not more:
        versions = queries.search_versions(ctx, actor, wanted, Window(query.limit, query.cursor))
    shown = {"models": models, "versions": versions, "filtered": filtered}
    return render(request, "home", actor, searching=bool(given - {"limit"}), **shown)


@router.get("/usage")
def usage_part(
    ctx: Ctx, actor: Caller, request: Request, namespace: NamespaceName | None = None
) -> Response:
    """Loaded after its page, because it adds up the whole catalog."""
    return render(request, "parts/usage", actor, usage=namespaces.usage(ctx, actor, namespace))


@router.get("/upload")
def upload_page(actor: Caller, request: Request) -> Response:
    return render(request, "upload", actor, skipped=SKIPPED_NAME)
