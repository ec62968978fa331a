"""Searches for models, which go by their latest versions, and the counts of any search's results.

Counting stops at a limit, so that its cost does not grow with the catalog.
"""

import operator
from collections import Counter
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from modelyard.catalog import models as model_queries
from modelyard.catalog import search
from modelyard.catalog.database import Connection
from modelyard.catalog.namespaces import Scope, within
from modelyard.catalog.tables import models, namespaces, versions
from modelyard.domain.facets import FACETS, SCALES, Counts, ModelOrder, Tally
from modelyard.domain.options import parse_time
from modelyard.domain.paging import Page, Window
from modelyard.domain.search import Search
from modelyard.domain.versions import Model

MOST_MODELS, MOST_VERSIONS, MOST_TAGGED = 10_000, 1000, 500
LONGEST_TAGS = 4000  # In characters. A version with more is left out of the count of tags.

_Query = sa.Select[*tuple[Any, ...]]

_LATEST = (versions.c.model_id == models.c.id) & (versions.c.number == models.c.latest)
_SCALE = sa.case(*((versions.c.parameter_count >= step, str(step)) for step in reversed(SCALES)))
_ORDERS: dict[ModelOrder, tuple[sa.ColumnElement[Any], bool]] = {
    "changed": (models.c.updated_at, True),
    "name": (models.c.name, False),
    "most": (sa.func.coalesce(versions.c.parameter_count, -1), True),
    "fewest": (sa.func.coalesce(versions.c.parameter_count, 2**62), False),
}


def _models(db: Connection, wanted: Search, allowed: Scope) -> _Query:
    query = sa.select(models.c.id).select_from(models.outerjoin(versions, _LATEST))
    for word in wanted.words:
        # Apart from the join, so that only the matching models are joined to their versions.
        by_model = sa.select(models.c.id).where(
            models.c.search_text.contains(word, autoescape=True)
        )
        by_version = sa.select(models.c.id).join(versions, _LATEST).where(search.mentions(db, word))
        either = sa.union(by_model.correlate(None), by_version.correlate(None))
        query = query.where(models.c.id.in_(either))
    others = []
    for group in wanted.terms:
        # By the model's own row, which is quicker, and holds for one that has no version.
        if group[0].startswith("namespace:"):
            named = namespaces.c.name.in_([term.partition(":")[2] for term in group])
            query = query.where(models.c.namespace_id.in_(sa.select(namespaces.c.id).where(named)))
        else:
            others.append(group)
    return query.where(
        models.c.latest.is_not(None) | models.c.created,
        within(models.c.namespace_id, allowed),
        *search.tests(replace(wanted, terms=others)),
    )


def find_models(
    db: Connection, wanted: Search, allowed: Scope, order: ModelOrder, window: Window
) -> Page[Model]:
    column, descending = _ORDERS[order]
    query = _models(db, wanted, allowed).add_columns(column.label("key"))
    key = (column, models.c.id)
    if after := window.after(str if order in ("changed", "name") else int, int):
        value, model_id = after
        last = sa.literal(parse_time(value) if order == "changed" else value, column.type)
        beyond = operator.lt if descending else operator.gt
        query = query.where(beyond(sa.tuple_(*key), sa.tuple_(last, sa.literal(model_id))))
    query = query.order_by(*(each.desc() if descending else each for each in key))
    return window.page(
        db.execute(query.limit(window.limit + 1)).all(),
        lambda row: [row.key.isoformat() if order == "changed" else row.key, row.id],
        lambda rows: model_queries.load(db, [row.id for row in rows]),
    )


def tally(db: Connection, wanted: Search, allowed: Scope, *, of_models: bool, tags: bool) -> Tally:
    query = _models(db, wanted, allowed) if of_models else search.plan(db, wanted, allowed)
    most = MOST_MODELS if of_models else MOST_VERSIONS
    owner = (models if of_models else versions).c.namespace_id
    values = (*versions.c["task", "license", "format"], owner, _SCALE.label("scale"))
    sample = query.with_only_columns(*values).limit(most + 1).subquery()
    groups = sa.select(sample, sa.func.count().label("results")).group_by(*sample.c).subquery()
    named = sa.select(groups, namespaces.c.name.label("namespace")).join(
        namespaces, namespaces.c.id == groups.c.namespace_id
    )
    rows = db.execute(named).mappings().all()
    total = sum(row["results"] for row in rows)
    facets = {name: Counts(Counter(), total > most) for name in FACETS}
    for row in rows:
        for name in FACETS:
            if row[name]:
                facets[name].values[row[name]] += row["results"]
    if tags:
        # With no more than there are, the database stops at the last instead of reading on.
        long = sa.func.length(sa.cast(versions.c.tags, sa.Text)) > LONGEST_TAGS
        read = long.label("long"), sa.case((~long, versions.c.tags)).label("tags")
        found = db.execute(query.with_only_columns(*read).limit(min(total, MOST_TAGGED))).all()
        pairs = Counter("=".join(pair) for row in found if row.tags for pair in row.tags.items())
        facets["tag"] = Counts(pairs, total > MOST_TAGGED or any(row.long for row in found))
    return Tally(min(total, most), total > most, facets)
