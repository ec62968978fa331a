"""The check that every service makes before it touches a namespace."""

from modelyard.catalog import namespaces
from modelyard.catalog.database import Connection
from modelyard.domain.access import Actor, Role
from modelyard.errors import Forbidden, NotFound


def require(db: Connection, actor: Actor, role: Role, namespace: str) -> None:
    """To a caller who may not read it, a namespace looks just like one that does not exist."""
    if actor.has(role, namespace):
        return
    if not actor.has(Role.READER, namespace):
        found = namespaces.find(db, namespace)
        if not (found and found.record.open and actor.reaches(namespace)):
            raise _missing(namespace)
    if role != Role.READER:
        raise Forbidden(f"this takes the role {role} in {namespace}; ask a maintainer for it")


def namespace(db: Connection, actor: Actor, role: Role, name: str) -> namespaces.Found:
    require(db, actor, role, name)
    if (found := namespaces.find(db, name)) is None:
        raise _missing(name)
    return found


def namespace_id(db: Connection, actor: Actor, role: Role, name: str) -> int:
    return namespace(db, actor, role, name).id


def _missing(namespace: str) -> NotFound:
    return NotFound(f"there is no namespace {namespace} that you can see", missing="namespace")
