"""A commit of Hugging Face's client: a change on top of a version, which makes the next one.

The changed and the unchanged files go together through the checks of any push. Files that come
before any model, such as a card or a tokenizer, wait for it, and are no version meanwhile.
"""

import random
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial
from itertools import islice
from typing import NamedTuple

from modelyard.catalog import chunks, contents, models, repositories, sessions, versions
from modelyard.catalog.contents import StoredFile
from modelyard.catalog.database import Connection
from modelyard.domain.access import Role
from modelyard.domain.chunks import Extent
from modelyard.domain.clock import now
from modelyard.domain.description import OPAQUE
from modelyard.domain.extensions import names_weights
from modelyard.domain.options import PushOptions
from modelyard.domain.repositories import BRANCH_TAG, Change, LfsObject, Snapshot, folders_of
from modelyard.domain.versions import FileInfo, Version
from modelyard.errors import (
    Conflict,
    DigestMismatch,
    InvalidModel,
    ModelyardError,
    NotFound,
    PreconditionFailed,
    StorageFull,
    Unavailable,
)
from modelyard.formats import cutting, inspect
from modelyard.formats.base import Data
from modelyard.runtime.context import Context
from modelyard.services.access.namespaces import ensure_namespace
from modelyard.services.push import chunking, lfs, publish, reservations
from modelyard.services.push.publish import Push
from modelyard.services.push.spool import Spool
from modelyard.services.versions.extents import read_extents

WAITING_TIME = timedelta(days=30)
PATIENCE = timedelta(minutes=10)
"""For how long a commit starts again when others come first."""


class _Head(NamedTuple):
    """What a commit builds on."""

    snapshot: Snapshot
    version_id: int | None
    on_branch: bool
    """False if the commit's branch has no version yet, and so starts from another's."""


class _File(NamedTuple):
    sha256: str
    source: memoryview | LfsObject | list[Extent]


class _Overtaken(Exception):
    """Another commit or push came first."""


def admit(ctx: Context, push: Push) -> None:
    publish.admit(ctx, push)
    with ctx.db.read() as db:
        models.visible_id(db, push.model)


def commit(ctx: Context, push: Push, change: Change, sent: Mapping[str, memoryview]) -> Snapshot:
    """`sent` has the files that came with the commit, by their SHA-256."""
    deadline = now() + PATIENCE
    while now() < deadline:
        with suppress(_Overtaken):
            return _attempt(ctx, push, change, sent)
        if ctx.stopping.wait(random.uniform(0.05, 0.5)):
            break
    raise Unavailable(f"other pushes to {push.model} kept coming first; try again")


def _attempt(ctx: Context, push: Push, change: Change, sent: Mapping[str, memoryview]) -> Snapshot:
    with ctx.db.read() as db:
        model_id = models.visible_id(db, push.model)
        head = _head(db, push, model_id)
        if change.parent and not head.snapshot.id.startswith(change.parent):
            raise PreconditionFailed(
                f"the commit was to follow {change.parent}, but {head.snapshot.id} came since"
            )
        _require_head(push, head, db, model_id)  # Early, to spare the work.
        files = _apply(db, model_id, head, change, sent)
        damaged = head.version_id and repositories.is_damaged(db, head.version_id)
    before = {file.path: file.sha256 for file in head.snapshot.files}
    same = before == {path: file.sha256 for path, file in files.items()}
    large = {file.source for file in files.values() if isinstance(file.source, LfsObject)}
    options = _options(push.options, head.snapshot.version, change, files)
    push = replace(push, options=options, precondition=partial(_require_head, push, head))
    try:
        kept = same and head.on_branch and not damaged
        result = head.snapshot if kept else _publish_or_hold(ctx, push, head, files)
    except (InvalidModel, DigestMismatch, StorageFull):  # After others, the files will be back.
        lfs.discard(ctx, large)
        raise
    lfs.discard(ctx, large)
    return result


def _head(db: Connection, push: Push, model_id: int) -> _Head:
    model, alias = models.get(db, push.model), push.options.alias
    main = repositories.main_number(db, push.model) or model.latest
    number = model.aliases.get(alias, main) if alias else main
    if number is None:
        waiting = repositories.waiting(db, model_id)
        return _Head(Snapshot.waiting(file.info for file in waiting), None, True)
    version_id = versions.locate(db, push.model, number).id
    snapshot = Snapshot.of(versions.load_one(db, version_id))
    on_main = snapshot.version is not None and BRANCH_TAG not in snapshot.version.tags
    return _Head(snapshot, version_id, alias in model.aliases if alias else on_main)


def _require_head(push: Push, head: _Head, tx: Connection, model_id: int) -> None:
    """Under the model's lock, so that of two commits at once neither undoes the other."""
    busy = repositories.is_publishing(tx, model_id, now() - reservations.PATIENCE)
    if busy or _head(tx, push, model_id).snapshot.id != head.snapshot.id:
        raise _Overtaken


def _apply(
    db: Connection, model_id: int, head: _Head, change: Change, sent: Mapping[str, memoryview]
) -> dict[str, _File]:
    """All files after the change, and where the bytes of each are."""
    old = (
        contents.all_files(db, head.version_id)
        if head.version_id
        else repositories.waiting(db, model_id)
    )
    paths = {info.path for info, _ in old}
    for path in change.removed:
        if path not in paths and not path.endswith("/"):
            raise NotFound(f"there is no file {path!r} to delete", missing="file")
    wanted = {info.path: info.sha256 for info, _ in old if not change.removes(info.path)}
    wanted |= change.added

    sources: dict[str, memoryview | LfsObject | list[Extent]]
    sources = {info.sha256: extents for info, extents in old}
    sources |= {o.sha256: o for o in repositories.objects(db, model_id, now()) if o.complete}
    sources |= sent
    lacking = set(wanted.values()) - sources.keys()
    for version_id in set(repositories.holders(db, model_id, lacking).values()):
        found = contents.all_files(db, version_id)
        sources |= {info.sha256: extents for info, extents in found if info.sha256 in lacking}
    for path, sha256 in wanted.items():
        if sha256 not in sources:
            raise Conflict(f"{path} was not uploaded, or has expired; upload it again")
    return {path: _File(sha256, sources[sha256]) for path, sha256 in sorted(wanted.items())}


def _options(
    given: PushOptions, base: Version | None, change: Change, files: Mapping[str, _File]
) -> PushOptions:
    """What says how to read the files stays. Tags and metrics were of the old version alone."""
    tags = {BRANCH_TAG: given.alias} if given.alias else {}
    options = replace(given, description=change.message, tags=tags)
    if base is None:
        return options
    model = [file for file in base.files if file.role == "model"]
    same = all(file.path in files and files[file.path].sha256 == file.sha256 for file in model)
    # With new weights among the files, the model to describe is chosen afresh.
    chosen = not any(map(names_weights, files.keys() - {file.path for file in base.files}))
    taken = {each for path in files for each in folders_of(path + "/")}
    return replace(
        options,
        primary=base.primary if chosen and base.primary in files else None,
        input_shapes=list(map(tuple, base.input_shapes)) if same and chosen else [],
        executables=[path for path in base.executables if path in files],
        empty_folders=[
            path
            for path in base.empty_folders
            if path + "/" not in taken and not change.removes(path + "/")
        ],
    )


def _publish_or_hold(ctx: Context, push: Push, head: _Head, files: dict[str, _File]) -> Snapshot:
    if files:
        try:
            with _spooled(ctx, push, files) as spool:
                version, created = publish.publish(ctx, push, spool)
        except InvalidModel as refusal:
            if refusal.facts.get("missing") != "model":
                raise
        else:
            if not created and (alias := push.options.alias) and alias not in version.aliases:
                raise Conflict(
                    f"{push.model}@{version.number} is this commit, but {alias} has moved on; "
                    "promote that version to move it back"
                )
            if head.snapshot.files and not head.version_id:
                with ctx.db.write() as tx:
                    repositories.drop_waiting(tx, models.lock(tx, push.model))
            return Snapshot.of(version)
    if head.version_id:
        raise InvalidModel(
            "this commit would leave a version without a model; delete the old weights in the "
            "commit that adds the new ones"
        )
    return _hold(ctx, push, head, files)


@contextmanager
def _spooled(ctx: Context, push: Push, files: Mapping[str, _File]) -> Iterator[Spool]:
    """The spool holds each file to its SHA-256."""
    # In one pass, since small files share their chunks.
    extents = [e for _, source in files.values() if isinstance(source, list) for e in source]
    with Spool(ctx) as spool:
        with closing(read_extents(ctx, push.model.namespace, extents)) as stored:
            for path, (sha256, source) in files.items():
                pieces: Iterable[Data]
                if isinstance(source, LfsObject):
                    pieces = lfs.read(ctx, source)
                else:
                    pieces = islice(stored, len(source)) if isinstance(source, list) else [source]
                spool.begin(path, bytes.fromhex(sha256))
                for piece in pieces:
                    spool.add(piece)
                    if spool.full and (earlier := spool.flush()):
                        earlier.result()
        yield spool


def _hold(ctx: Context, push: Push, head: _Head, files: dict[str, _File]) -> Snapshot:
    """Keep files for the first version, as chunks under an upload that lasts long."""
    held: list[StoredFile] = []
    with ctx.db.write() as tx:
        upload = chunks.begin_upload(tx, ctx.settings.upload_time)
    try:
        if files:
            held = _store(ctx, push, upload, files)
        with ctx.db.write() as tx:
            model_id = models.lock(tx, push.model)
            _require_head(push, head, tx, model_id)
            repositories.drop_waiting(tx, model_id)
            if held:
                repositories.add_waiting(tx, model_id, upload, held)
                sessions.extend(tx, upload, now() + WAITING_TIME)
    except Exception:
        with suppress(ModelyardError), ctx.db.write() as tx:
            chunks.release(tx, upload)
        raise
    return Snapshot.waiting(file.info for file in held)


def _store(ctx: Context, push: Push, upload: str, files: dict[str, _File]) -> list[StoredFile]:
    with _spooled(ctx, push, files) as spool:
        spooled = spool.finish()
        plan = cutting.plan(spooled, inspect(spooled, format=OPAQUE))
        with ctx.db.write() as tx:
            namespace = ensure_namespace(tx, push.actor, push.model.namespace, Role.WRITER)
            leased = publish.lease(tx, upload, *namespace, plan.layout.chunks)
        written = chunking.write(ctx, push.model.namespace, leased, plan)
    with ctx.db.write() as tx:
        chunks.mark_stored(tx, written, plan.layout.chunks)
    return [
        StoredFile(FileInfo(path, sum(e.length for e in runs), files[path].sha256, "side"), runs)
        for path, runs in chunking.named(plan.layout, leased).items()
    ]
