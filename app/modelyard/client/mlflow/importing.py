"""Brings an MLflow registry into a namespace. It keeps no state outside the two registries:
tags and the history of aliases say what earlier runs brought, so any run can follow any other."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from modelyard import errors
from modelyard.client.mlflow import pushing
from modelyard.client.mlflow.session import StagesClient
from modelyard.client.mlflow.source import Source, model_id
from modelyard.domain.access import Role
from modelyard.domain.mlflow import merging, names, tags
from modelyard.domain.mlflow.merging import Notes, Target
from modelyard.domain.mlflow.view import EPOCH, MILLISECOND, View, milliseconds
from modelyard.domain.options import Imported
from modelyard.domain.versions import Model, Version

Numbers = dict[int, int | None]
"""Our number for each of MLflow's that was imported, or None if it was deleted since."""

_REASON = "Imported from MLflow"
# After one of these, every other version would fail too.
_FATAL = (
    errors.Unauthenticated,
    errors.Unavailable,
    errors.CatalogMismatch,
    errors.StorageFull,
    errors.QuotaExceeded,
)


@dataclass(frozen=True, slots=True)
class Finding:
    subject: str
    """As MLflow names it."""
    detail: str


@dataclass
class Report:
    models: dict[str, str] = field(default_factory=dict)
    """Our name for each of MLflow's."""
    imported: int = 0
    present: int = 0
    """Versions that an earlier run brought."""
    edited: int = 0
    aliases: int = 0
    """How many were set, moved or removed."""
    notes: list[Finding] = field(default_factory=list)
    failures: list[Finding] = field(default_factory=list)


@dataclass
class Import:
    source: Source
    client: StagesClient
    namespace: str
    dry_run: bool = False
    keep_invalid: bool = False
    progress: Callable[[str], object] = lambda text: None
    report: Report = field(default_factory=Report)

    def run(self) -> None:
        self.client.enter(self.namespace)
        if not self.client.me().has(Role.MAINTAINER, self.namespace):
            raise errors.Forbidden(f"an import takes the role maintainer in {self.namespace}")
        # A name that needs no change comes first, so that no other takes its place.
        listed = sorted(self.source.names(), key=lambda name: not self._is_plain(name))
        if not listed:
            raise errors.NotFound("that MLflow registry has no models; is its URI right?")
        for place, name in enumerate(listed, 1):
            self.progress(f"Model {place} of {len(listed)}: {name}")
            with self._attempt(name):
                self._bring(name)
        for name in self.source.names(prompts=True):
            self._note(name, "it is a prompt, and stays in MLflow")

    def _is_plain(self, name: str) -> bool:
        with suppress(errors.InvalidRequest):
            return names.model_names(self.namespace, name)[0] == f"{self.namespace}/{name}"
        return False

    def _note(self, subject: str, detail: str) -> None:
        self.report.notes.append(Finding(subject, detail))

    @contextmanager
    def _attempt(self, subject: str) -> Iterator[None]:
        try:
            yield
        except _FATAL:
            raise
        except Exception as error:  # Each kind of artifact store has exceptions of its own.
            detail = str(error) or type(error).__name__
            if isinstance(error, errors.InvalidModel):
                detail = f"{pushing.defect(error)}; --keep-invalid imports it"
            self.report.failures.append(Finding(subject, detail))

    def _bring(self, name: str) -> None:
        # Aliases are read before versions, so that none is ahead of them.
        theirs, versions = self.source.model(name), self.source.versions(name)
        model = self._model(theirs)
        if model is None:
            return
        stages = {number: each.current_stage for number, each in versions.items()}
        aliases = {alias: int(number) for alias, number in theirs.aliases.items()}
        targets = merging.alias_targets(aliases, stages, names.spellings(model.tags))
        numbers = self._versions(model, theirs, versions, targets)
        self._aliases(model, name, targets, numbers)

    def _model(self, theirs: Any) -> Model | None:
        name = theirs.name
        notes = Notes.fitted(theirs.description, theirs.tags, partial(self._note, name))
        try:
            model = View(self.client, self.namespace).find(name)
        except errors.NotFound:
            claimed = self.report.models.values()
            ours = pushing.free_name(self.client, self.namespace, name, claimed)
            if next(self.client.trash(ours), None):
                self._note(name, f"{ours} was deleted here; restore it to import more of it")
                return None
            said = notes.marked() | {tags.NAME: tags.fit(name)} | _created(theirs)
            model = (
                _unmade(ours)
                if self.dry_run
                else self.client.create_model(ours, notes.description, said)
            )
        else:
            if model.name in self.report.models.values():
                raise errors.Conflict(f"another of MLflow's models is imported into {model.name}")
            self._merge(name, model, notes, partial(self.client.describe, model.name))
        self.report.models[name] = model.name
        return model

    def _merge(
        self, subject: str, record: Model | Version, notes: Notes, save: Callable[..., object]
    ) -> None:
        if edit := merging.merge(record, notes):
            if edit.kept:
                self._note(subject, f"changed on both sides, and kept: {', '.join(edit.kept)}")
            if not self.dry_run:
                save(edit.description, edit.tags)
            self.report.edited += 1

    def _versions(
        self, model: Model, theirs: Any, versions: dict[int, Any], targets: dict[str, Target]
    ) -> Numbers:
        here = list(self.client.versions(model.name)) if model.latest else []
        known = {(v.tags.get(tags.NUMBER), milliseconds(v.created_at)): v for v in here}
        taken = {v.number for v in here} | {v.number for v in self.client.trash(model.name)}
        # A model that was deleted in MLflow, and made again, starts its numbers anew.
        epoch, _, spans = model.tags.get(tags.IMPORTED_NUMBERS, "").partition(":")
        brought = merging.among(spans if epoch == str(theirs.creation_timestamp) else "", versions)
        numbers: Numbers = {}
        displaced = {}
        for number, version in versions.items():
            subject = f"{theirs.name}/{number}"
            ours = known.pop((str(number), version.creation_timestamp), None)
            with self._attempt(subject):
                if ours:
                    numbers[number], edit = ours.number, partial(self.client.edit, _name(ours))
                    self.report.present += 1
                    self._merge(subject, ours, _notes(version, targets, lambda _: None), edit)
                elif number in brought:
                    numbers[number] = None
                    self._note(subject, "it was deleted here, and is not imported again")
                else:
                    notes = _notes(version, targets, partial(self._note, subject))
                    if number not in taken and self._push(model, version, notes, number):
                        numbers[number] = number
                    else:
                        displaced[number] = notes
        for number, notes in displaced.items():  # Last, so that they take no other's number.
            with self._attempt(subject := f"{theirs.name}/{number}"):
                if given := self._push(model, versions[number], notes, None):
                    numbers[number] = given
                    becomes = "gets another" if self.dry_run else f"is {given}"
                    self._note(subject, f"{model.name} has used its number, so here it {becomes}")
        for (origin, _), ours in known.items():
            if origin:
                self._note(f"{theirs.name}/{origin}", f"MLflow has it no more; {_name(ours)} stays")
        record = f"{theirs.creation_timestamp}:{merging.write_numbers([*brought, *numbers])}"
        if record != model.tags.get(tags.IMPORTED_NUMBERS) and not self.dry_run:
            self.client.describe(model.name, tags={tags.IMPORTED_NUMBERS: record})
        return numbers

    def _push(self, model: Model, version: Any, notes: Notes, number: int | None) -> int | None:
        """Under a number, or the next free one. Gives the number, or None if it is taken."""
        subject = f"{version.name}/{version.version}"
        if version.status != "READY":
            raise errors.InvalidRequest(f"its status in MLflow is {version.status}")
        if self.dry_run:
            self.report.imported += 1
            return int(version.version)
        run = self.source.run(version, notify := partial(self._note, subject))
        lineage = pushing.lineage(version.source, run.id, version.run_link, model_id(version))
        created_at = EPOCH + version.creation_timestamp * MILLISECOND
        try:
            with tempfile.TemporaryDirectory(prefix="modelyard-import-") as folder:
                pushed = pushing.push(
                    self.client,
                    model.name,
                    self.source.download(version, Path(folder)),
                    self.keep_invalid,
                    notify,
                    description=notes.description,
                    tags=notes.marked() | lineage | {tags.NUMBER: str(version.version)},
                    metrics=run.metrics,
                    source=run.source,
                    origin=self.source.uri,
                    imported=Imported(number, created_at, version.user_id or run.user),
                )
        except errors.Conflict as error:
            if "taken" in error.facts:
                return None
            raise
        self.report.imported += 1
        self.progress(f"  {subject} is {_name(pushed)} ({pushed.format})")
        return pushed.number

    def _aliases(
        self, model: Model, name: str, targets: dict[str, Target], numbers: Numbers
    ) -> None:
        """An alias follows MLflow's until someone moves it here."""
        last: dict[str, int | None] = {}  # Where the last import left each.
        for move in self.client.history(model.name) if model.latest else ():
            if move.reason == _REASON:
                last.setdefault(move.alias, move.version)
        spelled = names.spellings(model.tags)
        # Those that are not stages come first: one may be making way for a stage.
        for alias in sorted(
            {*targets, *last}, key=lambda a: (a in names.STAGE_ALIASES.values(), a)
        ):
            spelling, number = targets.get(alias) or (spelled.get(alias, alias), None)
            subject, at = f"{name}@{spelling}", model.aliases.get(alias)
            with self._attempt(subject):
                if number is not None and number not in numbers:
                    raise errors.NotFound(f"it is not set, since version {number} is not here")
                wanted = None if number is None else numbers[number]
                if number is not None and wanted is None:
                    self._note(subject, f"its version {number} was deleted here")
                elif wanted != at and at != last.get(alias):
                    if wanted != last.get(alias):
                        self._note(subject, f"it moved on both sides; {_at(model, alias)} stays")
                elif wanted != at:
                    self._move(model, alias, wanted)
            if spelling != spelled.get(alias, alias):
                with self._attempt(subject):
                    self._spell(model, subject, alias, spelling)

    def _move(self, model: Model, alias: str, number: int | None) -> None:
        at = model.aliases.get(alias)
        if not self.dry_run:
            if number is None:
                self.client.remove_alias(model.name, alias, _REASON, expected=at)
            else:
                self.client.promote(f"{model.name}@{number}", alias, expected=at, reason=_REASON)
        self.report.aliases += 1

    def _spell(self, model: Model, subject: str, alias: str, spelling: str) -> None:
        if alias != spelling.lower():
            self._note(subject, f"outside MLflow it is {model.name}@{alias}")
        if not self.dry_run:
            said = None if spelling == alias else spelling
            self.client.describe(model.name, tags={tags.ALIAS + alias: said})


def _notes(version: Any, targets: dict[str, Target], notify: pushing.Notify) -> Notes:
    """A stage that no alias stands for becomes a tag."""
    notes, stage = Notes.fitted(version.description, version.tags, notify), version.current_stage
    holder = targets.get(names.STAGE_ALIASES.get(stage, ""))
    if stage in (None, "", names.NONE) or (holder and holder.number == int(version.version)):
        return notes
    if holder:
        notify(f"version {holder.number} has the stage {stage}; this one keeps it as a tag")
    return replace(notes, tags=notes.tags | {tags.STAGE: stage})


def _name(version: Version) -> str:
    return f"{version.model}@{version.number}"


def _at(model: Model, alias: str) -> str:
    return f"version {model.aliases[alias]}" if alias in model.aliases else "its removal"


def _created(theirs: Any) -> dict[str, str]:
    return {tags.CREATED: str(theirs.creation_timestamp)} if theirs.creation_timestamp else {}


def _unmade(name: str) -> Model:
    """What a dry run goes on with."""
    nothing: dict[str, Any] = dict.fromkeys(("latest", "format", "size"))
    return Model(
        name=name,
        description="",
        aliases={},
        tags={},
        created_at=EPOCH,
        updated_at=EPOCH,
        **nothing,
    )
