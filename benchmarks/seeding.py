"""Fills a catalog quickly, by copying the rows of one real version with other names and tags.

Both registries get the same: `models` models, each with the alias prod, whose versions have a
`batch` tag that 100 versions share, and a `stage` tag that all do.
"""

import functools
import itertools

import sqlalchemy as sa

from modelyard.catalog import seals, search


def _each(models, versions):
    for model, number in itertools.product(range(models), range(1, versions + 1)):
        index = model * versions + number
        tags = {"batch": f"b{index % max(1, models * versions // 100)}", "stage": "trained"}
        yield index, model, number, tags


def _fill(url, copy):
    engine, schema = sa.create_engine(url), sa.MetaData()
    schema.reflect(engine)
    with engine.begin() as db:

        @functools.cache
        def first(name):
            return dict(db.execute(schema.tables[name].select().limit(1)).one()._mapping)

        def add(name, changes):
            table, template = schema.tables[name], first(name)
            while batch := [template | each for each in itertools.islice(changes, 10_000)]:
                db.execute(table.insert(), batch)

        copy(add, first)
    if engine.name == "postgresql":  # Or it would do this in the background, while we measure.
        with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as db:
            db.exec_driver_sql("VACUUM ANALYZE")
            db.exec_driver_sql("CHECKPOINT")
    engine.dispose()


def modelyard(url, models, versions):
    """Copies the first version in the catalog, which needs an alias."""
    base = 10**7  # Above any id in use.

    def copy(add, first):
        def rows(make):
            return (make(*each) for each in _each(models, versions))

        add("models", (
            {"id": base + m, "latest": versions, "last_number": versions}
            | dict.fromkeys(["name", "search_text"], f"seed/m{m:06}")
            for m in range(models)
        ))  # fmt: skip
        add("versions", rows(lambda i, m, n, tags: {
            "id": base + i, "model_id": base + m, "number": n, "tags": tags, "moment": i,
            "public_id": f"{i:040x}", "metrics": {"accuracy": i % 97 / 100}, "pack_at": None,
        }))  # fmt: skip
        add("files", rows(lambda i, m, n, _: {
            "version_id": base + i, "seal": seals.of_file(f"seed/m{m:06}", n, first("files")),
        }))  # fmt: skip
        add("terms", (
            {"version_id": base + i, "moment": i, "hash": search.term_hash(term)}
            for i, _, _, tags in _each(models, versions)
            for term in (
                "namespace:seed", f"layer:kind{i % 2}", *(f"tag:{k}={v}" for k, v in tags.items())
            )
        ))  # fmt: skip
        add("aliases", ({
            "model_id": base + m, "version_id": base + m * versions + 1,
            "seal": seals.of_alias(f"seed/m{m:06}", 1, first("aliases")["name"]),
        } for m in range(models)
        ))  # fmt: skip

    _fill(url, copy)


def mlflow(url, models, versions):
    """Copies the first version in the catalog, which needs an alias and a tag."""

    def copy(add, _):
        add("registered_models", ({"name": f"m{m:06}"} for m in range(models)))
        add("model_versions", (
            {"name": f"m{m:06}", "version": n, "creation_time": i, "last_updated_time": i}
            for i, m, n, _ in _each(models, versions)
        ))  # fmt: skip
        add("model_version_tags", (
            {"name": f"m{m:06}", "version": n, "key": key, "value": value}
            for _, m, n, tags in _each(models, versions)
            for key, value in tags.items()
        ))  # fmt: skip
        add("registered_model_aliases", ({"name": f"m{m:06}", "version": 1} for m in range(models)))

    _fill(url, copy)
