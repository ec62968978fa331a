"""What gates and retention rules share: each is set on a namespace, or on one model."""

from modelyard.catalog import models, namespaces
from modelyard.catalog.database import Connection
from modelyard.domain.access import Actor, Role
from modelyard.domain.names import ModelName, Subject, split_subject
from modelyard.errors import NotFound
from modelyard.services.access import permissions


def require_subject(db: Connection, actor: Actor, subject: Subject, *, future: bool) -> int:
    """Gives the namespace's id. A rule on a misspelt model would look set, and hold for nothing."""
    namespace_id = permissions.namespace_id(db, actor, Role.MAINTAINER, split_subject(subject)[0])
    if isinstance(subject, ModelName) and not future and models.find(db, subject) is None:
        raise NotFound(
            f"there is no model {subject}; to set the rule before its first push, say that it is "
            "for a future model",
            missing="model",
        )
    return namespace_id


def lock_rules(tx: Connection, actor: Actor, subject: Subject, *, future: bool) -> int:
    namespace_id = require_subject(tx, actor, subject, future=future)
    namespaces.lock(tx, namespace_id)
    return namespace_id
