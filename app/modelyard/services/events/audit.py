"""Reading the audit log."""

from modelyard.catalog import events, namespaces
from modelyard.domain.access import Actor, Role
from modelyard.domain.events import Event, EventFilter
from modelyard.domain.paging import Page, Window
from modelyard.runtime.context import Context


def list_events(ctx: Context, actor: Actor, wanted: EventFilter, window: Window) -> Page[Event]:
    with ctx.db.read() as db:
        scopes = (namespaces.scope(db, actor, role) for role in (Role.READER, Role.MAINTAINER))
        return events.page(db, wanted, next(scopes), next(scopes), actor.is_admin, window)
