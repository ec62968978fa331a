"""Tells a push that is repeated from a new one. A retry makes no version and moves no alias."""

from modelyard.catalog import aliases, reservations
from modelyard.catalog.database import Connection
from modelyard.catalog.reservations import Earlier
from modelyard.domain.states import LIVE, PENDING, VOID
from modelyard.errors import Conflict
from modelyard.services.push.drafts import Draft

_PRESENT = (PENDING, LIVE)


def find(db: Connection, model_id: int, draft: Draft, user_id: int, key: str | None) -> int | None:
    """The id of the version that the push repeats."""
    model, imported = draft.version.model, draft.options.imported
    if key and (earlier := reservations.by_key(db, model_id, user_id, key)):
        if earlier.push_digest == draft.digest and earlier.state in _PRESENT:
            return earlier.version_id
        how = "was deleted" if earlier.push_digest == draft.digest else "has other files or options"
        raise Conflict(f"this Idempotency-Key was used for {model}@{earlier.number}, which {how}")
    if imported and imported.number:
        earlier = reservations.numbered(db, model_id, imported.number)
        if earlier and (earlier.push_digest != draft.digest or earlier.state not in _PRESENT):
            raise Conflict(f"{model} has had a version {earlier.number}", taken=earlier.number)
        return earlier.version_id if earlier else None
    twins = [
        e for e in reservations.with_files(db, model_id, draft.files_digest) if e.state != VOID
    ]
    if not twins:
        return None
    newest = reservations.newest(db, model_id)
    for earlier in twins:
        if earlier.state in _PRESENT and _repeats(draft, earlier, earlier == newest):
            return earlier.version_id
    _refuse_rolled_back(db, model_id, draft, twins)
    return None


def _repeats(draft: Draft, earlier: Earlier, is_newest: bool) -> bool:
    """An old version's files can be pushed again, but not by the same job, or to take its alias."""
    options = draft.options
    if earlier.push_digest == draft.digest and (is_newest or options.alias):
        return True
    # A job that runs again may measure other figures, or note another time.
    run = options.source and options.source.run
    same_job = bool(run) and run == (earlier.source or {}).get("run")
    return same_job and earlier.label == options.label and not is_newest


def _refuse_rolled_back(db: Connection, model_id: int, draft: Draft, twins: list[Earlier]) -> None:
    if alias := draft.options.alias:
        rolled_back = aliases.rolled_back_from(db, model_id, alias)
        if number := next((each.number for each in twins if each.number in rolled_back), None):
            raise Conflict(
                f"these are the files of {draft.version.model}@{number}, which {alias} was rolled "
                f"back from; to give them {alias} again, push without an alias, and promote",
                rolled_back=number,
            )
