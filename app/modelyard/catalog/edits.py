"""Changes what is said of a version, and its search terms with it."""

from modelyard.catalog import search
from modelyard.catalog.database import Connection
from modelyard.catalog.tables import versions
from modelyard.domain.search import searchable_text
from modelyard.domain.versions import Version

FIELDS = ("description", "tags", "metrics")


def apply(tx: Connection, version_id: int, old: Version, new: Version) -> None:
    fields = {name: getattr(new, name) for name in FIELDS} | {"search_text": searchable_text(new)}
    tx.execute(versions.update().where(versions.c.id == version_id).values(fields))
    search.reindex(tx, version_id, old, new)
