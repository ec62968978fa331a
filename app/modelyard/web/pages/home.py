"""Finding a model, and adding one."""

from typing import NamedTuple, cast, get_args

from fastapi import APIRouter, Request, Response

from modelyard.api.dependencies import Caller, Ctx, NamespaceName
from modelyard.api.filters import SearchQuery
from modelyard.domain.facets import FACETS, SCALES, Counts, ModelOrder
from modelyard.domain.paths import SKIPPED_NAME
from modelyard.domain.search import fold
from modelyard.services.access import namespaces
from modelyard.services.versions import finding, queries
from modelyard.web.address import Address, filters
from modelyard.web.rendering import render

router = APIRouter()

_OF_VERSIONS = ("model", "metric", "author", "after", "before", "fingerprint", "sort")
_ENDS = ("min_parameters", "max_parameters")
_SCALE_NAMES = ("Under 1M", "1M to 10M", "10M to 100M", "100M to 1B", "1B to 10B", "10B or more")
_MOST_CHOICES = 30


class Choice(NamedTuple):
    text: str
    results: int
    chosen: bool
    link: Address


@router.get("/")
def home_page(ctx: Ctx, actor: Caller, request: Request) -> Response:
    query, mistakes, address = filters(request, SearchQuery)
    wanted = query.parse()
    widened = {
        facet: query.model_copy(update=unset).parse()
        for facet in FACETS
        for unset in [dict.fromkeys(_ENDS) if facet == "scale" else {facet: []}]
        if any(name in address for name in unset)
    }
    show = address.get("show")
    of_models = show == "models" or not (show or any(name in address for name in _OF_VERSIONS))
    tally = finding.tally(ctx, actor, wanted, widened, of_models=of_models)
    if of_models and not (tally.total or show):  # An earlier version may match.
        earlier = finding.tally(ctx, actor, wanted, widened, of_models=False)
        of_models, tally = (False, earlier) if earlier.total else (True, tally)
    order = address.get("order") if address.get("order") in get_args(ModelOrder) else "changed"
    return render(
        request,
        "home",
        actor,
        address=address,
        mistakes=mistakes,
        of_models=of_models,
        order=order,
        wanted=wanted,
        tally=tally,
        facets={
            name: _scales(counts, address) if name == "scale" else _choices(name, counts, address)
            for name, counts in tally.facets.items()
        },
        page=finding.find_models(ctx, actor, wanted, cast(ModelOrder, order), query.window)
        if of_models
        else queries.search_versions(ctx, actor, wanted, query.window),
    )


def _choices(name: str, counts: Counts, address: Address) -> list[Choice]:
    chosen = {text if name == "tag" else fold(text): text for text in address.all(name)}
    common = [value for value, _ in counts.values.most_common(_MOST_CHOICES)]
    return [
        Choice(
            value,
            counts.values[value],
            value in chosen,
            address.toggled(name, chosen.get(value, value)),
        )
        for value in dict.fromkeys([*common, *(each for each in chosen if each in counts.values)])
    ]


def _scales(counts: Counts, address: Address) -> list[Choice]:
    found = []
    for low, high, text in zip(SCALES, [*SCALES[1:], None], _SCALE_NAMES, strict=True):
        link = address.but(min_parameters=low, max_parameters=high and high - 1)
        chosen = all(link.get(end) == address.get(end) for end in _ENDS)
        if results := counts.values[str(low)]:
            found.append(Choice(text, results, chosen, address.without(*_ENDS) if chosen else link))
    return found


@router.get("/usage")
def usage_part(
    ctx: Ctx, actor: Caller, request: Request, namespace: NamespaceName | None = None
) -> Response:
    return render(request, "parts/usage", actor, usage=namespaces.usage(ctx, actor, namespace))


@router.get("/upload")
def upload_page(actor: Caller, request: Request) -> Response:
    return render(request, "upload", actor, skipped=SKIPPED_NAME)
