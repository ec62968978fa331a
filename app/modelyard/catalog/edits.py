"""Changes what is said of a version, and its search terms with it."""

import sqlalchemy as sa

from modelyard.catalog import search
from modelyard.catalog.database import Connection
from modelyard.catalog.tables import versions
from modelyard.domain.search import card_words, searchable_text
from modelyard.domain.versions import Version

FIELDS = ("description", "tags", "metrics")


def apply(tx: Connection, version_id: int, old: Version, new: Version) -> None:
    own = versions.c.id == version_id
    prose = card_words(tx.execute(sa.select(versions.c.search_text).where(own)).scalar_one())
    fields = {name: getattr(new, name) for name in FIELDS}
    tx.execute(
        versions.update().where(own).values(**fields, search_text=searchable_text(new, prose))
    )
    search.reindex(tx, version_id, old, new, prose)
