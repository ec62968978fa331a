"""Reads the store's journal: to catch a catalog up, and to find where a catalog is wrong."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime

from modelyard.catalog import aliases, journal, models, store_link, subjects, versions
from modelyard.catalog.database import Connection
from modelyard.catalog.subjects import State
from modelyard.domain.events import Event
from modelyard.domain.names import ModelName
from modelyard.domain.promotion import Move
from modelyard.errors import DamagedData, NotFound
from modelyard.runtime.context import Context
from modelyard.store import journal as segments
from modelyard.store.journal import Segment


@dataclass
class History:
    """What a run of segments adds up to."""

    states: dict[str, tuple[State | None, datetime]] = field(default_factory=dict)
    moves: dict[str, list[Move]] = field(default_factory=lambda: defaultdict(list))
    pushed: set[str] = field(default_factory=set)
    damaged: dict[int, str] = field(default_factory=dict)
    """What is wrong with each segment that cannot be read."""

    def add(self, segment: Segment) -> None:
        self.states |= {name: (state, segment.time) for name, state in segment.states.items()}
        for model, move in _moves(segment.events):
            self.moves[model].append(move)
        created = (each for each in segment.events if each.type == "version.created")
        self.pushed |= {f"{each.model}@{each.version}" for each in created}


def _read(ctx: Context, numbers: range, history: History) -> Iterator[Segment]:
    def read(number: int) -> Segment | str:
        try:
            return segments.read(ctx.store, number)
        except DamagedData as damage:
            return damage.detail

    for number, found in zip(numbers, ctx.readers.ahead(read, numbers, 8), strict=True):
        if isinstance(found, str):
            history.damaged[number] = found
        else:
            history.add(found)
            yield found


def _moves(events: Iterable[Event]) -> Iterator[tuple[str, Move]]:
    return ((str(each.model), Move.of(each)) for each in events if each.type.startswith("alias."))


def _apply_moves(tx: Connection, moves: Iterable[tuple[str, Move]]) -> None:
    for text, move in moves:
        name = ModelName.parse(text)
        namespace_id = subjects.ensure_namespace(tx, name.namespace)
        aliases.apply(tx, name, models.lock_or_create(tx, namespace_id, name), move)


def replay(ctx: Context, last: int) -> tuple[History, int]:
    """Apply the segments that the catalog lacks. Gives them, and how many events were new."""
    with ctx.db.write() as tx:
        written = store_link.lock(tx).journal_written
        if last > written:
            journal.reopen(tx, written)
    history, count = History(), 0
    for segment in _read(ctx, range(written + 1, last + 1), history):
        with ctx.db.write() as tx:
            new = journal.adopt(tx, segment.number, segment.events)
            _apply_moves(tx, _moves(new))
            # If the catalog has the events, its own state is at least as new as the segment's.
            for subject in dict.fromkeys(subjects.of(new)):
                subjects.write(tx, subject, segment.states.get(subject), segment.time)
            store_link.update(tx, journal_cut=segment.number, journal_written=segment.number)
        count += len(new)
    if last > written:
        with ctx.db.write() as tx:
            store_link.update(tx, journal_cut=last, journal_written=last)
    return history, count


@dataclass
class Comparison:
    history: History
    written: int
    """The last segment in the history."""
    changed: set[str]
    """The subjects that have changed since."""
    wrong_subjects: list[str]
    wrong_aliases: list[str]
    """Models, by name."""

    @property
    def problems(self) -> list[str]:
        subjects = [each.replace(":", " ", 1).strip() for each in self.wrong_subjects]
        wrong = subjects + [f"the aliases of {model}" for model in self.wrong_aliases]
        return [f"the catalog differs from the journal on {each}" for each in wrong]


def compare(ctx: Context) -> Comparison:
    history, written = History(), 0
    while True:  # Until the history has all that the snapshot knows to be written.
        with ctx.db.snapshot() as db:
            if (last := store_link.get(db).journal_written) - written < 100:
                list(_read(ctx, range(written + 1, last + 1), history))
                return _compare(db, history, last)
        for _ in _read(ctx, range(written + 1, last + 1), history):
            pass
        written = last


def _compare(db: Connection, history: History, written: int) -> Comparison:
    later = journal.after(db, written)
    found = Comparison(history, written, set(subjects.of(later)), [], [])
    if history.damaged:  # The catalog may be the only one to know what was in them.
        return found
    for subject, (state, _) in history.states.items():
        if subject not in found.changed and not _agrees(db, subject, state):
            found.wrong_subjects.append(subject)
    expected = {model: list(moves) for model, moves in history.moves.items()}
    for model, move in _moves(later):
        expected.setdefault(model, []).append(move)
    ids = models.all_ids(db)
    for name in sorted({*ids, *map(ModelName.parse, expected)}, key=str):
        if not _aliases_agree(db, name, ids.get(name), expected.get(str(name), [])):
            found.wrong_aliases.append(str(name))
    return found


def _agrees(db: Connection, subject: str, expected: State | None) -> bool:
    try:
        state = subjects.read(db, subject)
    except (DamagedData, ValueError):
        return False
    if state is None or expected is None:  # A purge leaves a version's last state in the journal.
        return state == expected or subject.startswith("version:")
    return all(state.get(key) == expected[key] for key in expected.keys() - subjects.SECRETS.keys())


def _aliases_agree(
    db: Connection, name: ModelName, model_id: int | None, moves: list[Move]
) -> bool:
    if model_id is None:
        return False
    ends = {move.alias: move.version for move in moves}
    try:
        held = {
            alias: versions.locate(db, name, alias).number
            for alias in aliases.of_model(db, model_id)
        }
        steps = [(each.alias, each.version) for each in aliases.all_moves(db, model_id)]
    except (DamagedData, NotFound, ValueError):
        return False
    same_steps = steps == [(move.alias, move.version) for move in moves]
    return same_steps and held == {alias: number for alias, number in ends.items() if number}


def repair(ctx: Context, found: Comparison) -> None:
    """Give the catalog the journal's word, apart from what has changed since the comparison."""
    with ctx.db.write() as tx:
        for model in found.wrong_aliases:
            if model_id := models.find_id(tx, name := ModelName.parse(model)):
                models.lock(tx, name)
                aliases.forget(tx, model_id)
        later = journal.after(tx, found.written)
        for model in found.wrong_aliases:
            _apply_moves(tx, ((model, move) for move in found.history.moves[model]))
        _apply_moves(tx, (each for each in _moves(later) if each[0] in found.wrong_aliases))
        for subject in sorted(set(found.wrong_subjects) - set(subjects.of(later))):
            subjects.write(tx, subject, *found.history.states[subject])
