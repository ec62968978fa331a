"""The tabs that are about a whole model."""

from collections import Counter

from fastapi import APIRouter, Response

from modelyard.api.dependencies import MODEL, Text
from modelyard.domain.paging import Window
from modelyard.services.aliases import moves
from modelyard.services.versions import browsing, queries
from modelyard.web import charts
from modelyard.web.pages.subject import Shown

router = APIRouter()

VERSIONS, MOVES, PLOTTED, METRICS = 20, 20, 200, 200


@router.get(MODEL + "/versions")
def versions_page(shown: Shown, cursor: str | None = None, metric: Text = "") -> Response:
    whose = shown.ctx, shown.actor, shown.name
    page = queries.list_versions(*whose, Window(VERSIONS, cursor))
    recent = browsing.recent_metrics(*whose, page.items[0].number, PLOTTED) if page.items else {}
    used = Counter(key for found in recent.values() for key in found)
    metrics = [key for key, _ in used.most_common(METRICS)]
    metric = metric if metric in used else next(iter(metrics), "")
    series = [(number, found[metric]) for number, found in recent.items() if metric in found]
    plot = charts.line(series) if series else None
    return shown.render("model/versions", page=page, metrics=metrics, metric=metric, plot=plot)


@router.get(MODEL + "/timeline")
def timeline_page(shown: Shown, cursor: str | None = None) -> Response:
    page = moves.history(shown.ctx, shown.actor, shown.name, None, Window(MOVES, cursor))
    return shown.render("model/timeline", page=page)
