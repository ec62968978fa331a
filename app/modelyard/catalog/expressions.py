"""SQL that each database spells in its own way, or that spares the driver work for each value."""

from collections.abc import Sequence
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

T = TypeVar("T")
_IDS = sa.ARRAY(sa.BigInteger).with_variant(sa.JSON(), "sqlite")


class _Among(FunctionElement[Any]):
    inherit_cache = True


@compiles(_Among)
def _spell_among(element: _Among, compiler: SQLCompiler, **options: Any) -> str:
    column, ids = (compiler.process(each, **options) for each in element.clauses)
    if compiler.dialect.name == "sqlite":
        return f"{column} IN (SELECT value FROM json_each({ids}))"
    return f"{column} = ANY({ids})"


def among(column: sa.ColumnElement[int], ids: Sequence[int] = ()) -> sa.ColumnElement[Any]:
    """Like IN, with one parameter, `ids`, so that the statement is the same for any number."""
    return _Among(column, sa.bindparam("ids", ids, _IDS))


def json_list(columns: Sequence[sa.ColumnElement[Any]]) -> sa.ColumnElement[str]:
    """JSON columns as the text of one list, which is parsed in one call."""
    text: sa.ColumnElement[str] = sa.literal_column("'['", sa.Text)
    for column, after in zip(columns, [*"," * (len(columns) - 1), "]"], strict=True):
        value = sa.func.coalesce(sa.cast(column, sa.Text), sa.literal_column("'null'"))
        text = text + value + sa.literal_column(f"'{after}'", sa.Text)
    return text


def unindexed(column: sa.ColumnElement[T]) -> sa.ColumnElement[T]:
    """The column's value, in a form that keeps the planner from choosing the column's index."""
    return column + 0 if isinstance(column.type, sa.Integer | sa.Float) else column.concat("")
