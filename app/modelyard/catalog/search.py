"""The search index, and queries over it whose cost follows the page, not the catalog.

A filter that few versions pass is looked up first, and only those versions are sorted. If all
filters are broad, the sparsest index is walked in the order asked for, until the page is full.
"""

import hashlib
import math
import operator
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import sqlalchemy as sa

from modelyard.catalog import versions as version_queries
from modelyard.catalog.database import Connection
from modelyard.catalog.expressions import among, unindexed
from modelyard.catalog.namespaces import Scope, within
from modelyard.catalog.tables import metrics, models, terms, versions
from modelyard.domain import search
from modelyard.domain.description import Description
from modelyard.domain.paging import Page, Window
from modelyard.domain.search import Search
from modelyard.domain.states import LIVE
from modelyard.domain.versions import Sharing, Version

FEW = 1000

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_OPERATORS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
}
_Condition = sa.ColumnElement[bool]


def moment(time: datetime) -> int:
    return (time - _EPOCH) // timedelta(microseconds=1)


def term_hash(term: str) -> int:
    return int.from_bytes(hashlib.blake2b(term.encode(), digest_size=8).digest(), signed=True)


def index(tx: Connection, version_id: int, version: Version, description: Description) -> None:
    found = search.metadata_terms(version, description.text)
    _add(tx, version_id, version, found | search.content_terms(version, description))


def reindex(tx: Connection, version_id: int, old: Version, new: Version, prose: str) -> None:
    before, after = search.metadata_terms(old, prose), search.metadata_terms(new, prose)
    if gone := [{"term": term_hash(term)} for term in before - after]:
        tx.execute(terms.delete().filter_by(version_id=version_id, hash=sa.bindparam("term")), gone)
    tx.execute(metrics.delete().where(metrics.c.version_id == version_id))
    _add(tx, version_id, new, after - before)


def _add(tx: Connection, version_id: int, version: Version, added: Collection[str]) -> None:
    owner = {"version_id": version_id}
    timed = owner | {"moment": moment(version.created_at)}
    if added:
        tx.execute(
            terms.insert(), [timed | {"hash": each} for each in sorted(map(term_hash, added))]
        )
    if version.metrics:
        rows = [owner | {"name": name, "value": value} for name, value in version.metrics.items()]
        tx.execute(metrics.insert(), rows)


class _Filter(NamedTuple):
    ids: sa.Select[Any]
    """The versions that pass, and perhaps others, straight from an index."""
    hash: int | None = None
    """Set for a single term, whose index is in the order of time."""
    row_test: _Condition | None = None
    """Set if the version's own row tells."""

    def passes(self, version_id: sa.ColumnElement[int]) -> _Condition:
        if self.row_test is not None:
            return self.row_test
        # A scalar subquery, unlike EXISTS, is never turned into a join that reads all matches.
        own = self.ids.selected_columns[0]
        probe = self.ids.where(own == version_id).limit(1).correlate_except(own.table)
        return probe.scalar_subquery().is_not(None)

    def holds(self) -> _Condition:
        """Like `passes`, where so many versions are asked about that such a join is better."""
        own = self.ids.selected_columns[0]
        if own is versions.c.id and self.ids.whereclause is not None:
            return self.ids.whereclause.is_(True)  # It uses no index, yet keeps its estimate.
        return self.ids.where(own == versions.c.id).correlate_except(own.table).exists()


def find(db: Connection, wanted: Search, allowed: Scope, window: Window) -> Page[Version]:
    query = plan(db, wanted, allowed, window.after(float if wanted.order.metric else int, int))
    return window.page(
        db.execute(query.limit(window.limit + 1)).all(),
        lambda row: [row.rank, row.id],
        lambda rows: version_queries.load(db, [row.id for row in rows]),
    )


def plan(
    db: Connection, wanted: Search, allowed: Scope, after: list[Any] | None = None
) -> sa.Select[Any, int]:
    """The results in order, each as its `rank` in that order and its `id`."""
    filters = [
        *map(_having, wanted.terms),
        *(each for word in wanted.words for each in _word_filters(db, word)),
        *_range_filters(wanted),
        *_scope_filters(allowed),
    ]
    order = wanted.order
    walkable = [each.hash for each in filters if each.hash is not None and order.key == "time"]
    few = None if walkable and len(filters) == 1 else _fewest(db, filters)
    rank: sa.ColumnElement[Any] = versions.c["moment" if order.key == "time" else "size"]
    version_id: sa.ColumnElement[int] = versions.c.id
    tables: sa.FromClause = versions
    conditions = [versions.c.state == LIVE]
    conditions += [_says(word) | _of_model_that_says(word) for word in wanted.words]
    if order.metric:
        walked = metrics.alias()
        rank, version_id = walked.c["value", "version_id"]
        tables = walked.join(versions, versions.c.id == version_id)
        conditions.append(walked.c.name == order.metric)
        own = (bound for bound in wanted.bounds if bound.metric == order.metric)
        conditions += [_OPERATORS[bound.operator](rank, bound.value) for bound in own]
    elif walkable and few is None:
        leader, walked = _sparsest(db, walkable, order.descending), terms.alias()
        rank, version_id = walked.c["moment", "version_id"]
        tables = walked.join(versions, versions.c.id == version_id)
        conditions.append(walked.c.hash == leader)
        filters = [each for each in filters if each.hash != leader or each.row_test is not None]
    if order.key == "time":
        conditions += _between(rank, *_moments(wanted))
    # Asked of the index that is walked, so that the row of a version that fails is not read.
    conditions += [each.passes(version_id) for each in filters]
    if few is not None:
        conditions.append(among(versions.c.id, few))
        rank = unindexed(rank)

    key = rank, version_id
    if after:
        beyond = operator.lt if order.descending else operator.gt
        typed = (sa.literal(part, column.type) for part, column in zip(after, key, strict=True))
        conditions.append(beyond(sa.tuple_(*key), sa.tuple_(*typed)))
    query = sa.select(rank.label("rank"), version_id.label("id")).select_from(tables)
    return query.where(*conditions).order_by(*(c.desc() if order.descending else c for c in key))


def tests(wanted: Search) -> list[_Condition]:
    """What a row of `versions` must pass, apart from the words. For a query of many rows."""
    return [each.holds() for each in (*map(_having, wanted.terms), *_range_filters(wanted))]


def mentions(db: Connection, word: str) -> _Condition:
    """Whether a row of `versions` has a word in its own text. The index spares reading most."""
    grams = [_having([term]) for term in search.word_terms(word)]
    if (few := _fewest(db, grams)) is not None:
        return versions.c.id.in_(few) & _says(word)
    return sa.and_(*(each.holds() for each in grams[-1:]), _says(word))


def _says(word: str) -> _Condition:
    return versions.c.search_text.contains(word, autoescape=True)


def _described(word: str) -> sa.Select[int]:
    """The models with a word in their description. Their names are in their versions' text."""
    has = (models.c[name].contains(word, autoescape=True) for name in ("search_text", "name"))
    return sa.select(models.c.id).where(next(has), ~next(has)).correlate(None)


def _of_model_that_says(word: str) -> _Condition:
    return unindexed(versions.c.model_id).in_(_described(word))


def _word_filters(db: Connection, word: str) -> list[_Filter]:
    grams = [_having([term]) for term in search.word_terms(word)]
    if db.scalar(_described(word).limit(1)) is None:
        return grams
    theirs = sa.select(versions.c.id).where(versions.c.model_id.in_(_described(word)))
    either = (sa.select(sa.union_all(each.ids, theirs).subquery()) for each in grams)
    return [_Filter(ids, row_test=sa.true()) for ids in either]


def _fewest(db: Connection, filters: list[_Filter]) -> list[int] | None:
    """The versions that pass some filter that few pass."""
    for each in filters:
        if len(found := list(db.scalars(each.ids.limit(FEW + 1)).all())) <= FEW:
            return found
    return None


def _sparsest(db: Connection, hashes: list[int], descending: bool) -> int:
    """The term whose index gets furthest in time with its first entries."""
    if not hashes[1:]:
        return hashes[0]
    onward = -terms.c.moment if descending else terms.c.moment
    reach = sa.select(onward).where(terms.c.hash == sa.bindparam("term")).offset(FEW).limit(1)
    reach = reach.order_by(terms.c.moment.desc() if descending else terms.c.moment)
    ends = {each: db.scalar(reach, {"term": each}) for each in hashes}
    return max(hashes, key=lambda each: math.inf if ends[each] is None else ends[each])


def _range_filters(wanted: Search) -> Iterator[_Filter]:
    for name in dict.fromkeys(bound.metric for bound in wanted.bounds):
        own = [bound for bound in wanted.bounds if bound.metric == name]
        passing = [_OPERATORS[bound.operator](metrics.c.value, bound.value) for bound in own]
        yield _Filter(sa.select(metrics.c.version_id).where(metrics.c.name == name, *passing))
    most = None if wanted.max_parameters is None else wanted.max_parameters + 1
    ranges = {"parameter_count": [wanted.min_parameters, most], "moment": _moments(wanted)}
    for name, ends in ranges.items():
        column = versions.c[name]
        if passing := _between(column, *ends):
            ids = sa.select(versions.c.id).where(*passing)
            yield _Filter(ids, row_test=sa.and_(*_between(unindexed(column), *ends)))


def _scope_filters(allowed: Scope) -> Iterator[_Filter]:
    if allowed is not None:
        own_namespaces = _having([f"namespace:{name}" for name in allowed.values()])
        yield own_namespaces._replace(row_test=within(unindexed(versions.c.namespace_id), allowed))


def _having(group: list[str]) -> _Filter:
    hashes = list(map(term_hash, group))
    ids = sa.select(terms.c.version_id).where(terms.c.hash.in_(hashes))
    return _Filter(ids, hashes[0] if len(hashes) == 1 else None)


def _moments(wanted: Search) -> list[int | None]:
    return [moment(time) if time else None for time in (wanted.after, wanted.before)]


def _between(column: sa.ColumnElement[Any], *ends: int | None) -> list[_Condition]:
    sides = zip((operator.ge, operator.lt), ends, strict=True)
    return [test(column, end) for test, end in sides if end is not None]


def sharing(
    db: Connection, version_id: int, tensors: Collection[str], allowed: Scope, window: Window
) -> Page[Sharing]:
    """Other versions with any of these tensor terms, newest first."""
    hashes = list(map(term_hash, tensors))
    key = terms.c["moment", "version_id"]
    newest = (
        sa.select(*key)
        .join(versions, versions.c.id == terms.c.version_id)
        .where(terms.c.hash == sa.bindparam("term"), terms.c.version_id != version_id)
        .where(versions.c.state == LIVE, within(unindexed(versions.c.namespace_id), allowed))
        .order_by(*(column.desc() for column in key))
        .limit(window.limit + 1)
    )
    if after := window.after(int, int):
        newest = newest.where(
            sa.tuple_(*key) < sa.tuple_(*(sa.literal(n, sa.BigInteger) for n in after))
        )
    # A version on this page is among the newest of every tensor that it shares.
    counts = Counter(row for each in hashes for row in db.execute(newest, {"term": each}))

    def records(rows: Sequence[sa.Row[Any]]) -> list[Sharing]:
        found = version_queries.load(db, [row.version_id for row in rows])
        return [Sharing(v.model, v.number, counts[row]) for v, row in zip(found, rows, strict=True)]

    return window.page(sorted(counts, reverse=True), tuple, records)
