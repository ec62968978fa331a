"""Searches for people who browse: lists of models, and counts that show how to narrow them."""

from collections.abc import Mapping

from modelyard.catalog import facets, namespaces
from modelyard.domain.access import Actor
from modelyard.domain.facets import ModelOrder, Tally
from modelyard.domain.paging import Page, Window
from modelyard.domain.search import Search
from modelyard.domain.versions import Model
from modelyard.runtime.context import Context


def find_models(
    ctx: Context, actor: Actor, wanted: Search, order: ModelOrder, window: Window
) -> Page[Model]:
    with ctx.db.read() as db:
        return facets.find_models(db, wanted, namespaces.scope(db, actor), order, window)


def tally(
    ctx: Context, actor: Actor, wanted: Search, widened: Mapping[str, Search], *, of_models: bool
) -> Tally:
    """`widened` has, for each facet in use, the search without it: its other values count too."""
    with ctx.db.read() as db:
        allowed = namespaces.scope(db, actor)
        found = facets.tally(db, wanted, allowed, of_models=of_models, tags=True)
        for name, wider in widened.items():
            others = facets.tally(db, wider, allowed, of_models=of_models, tags=False)
            found.facets[name] = others.facets[name]
        return found
