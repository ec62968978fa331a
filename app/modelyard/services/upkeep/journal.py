"""Reads the store's journal: to catch a catalog up, and to find where a catalog is wrong."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime

from modelyard.catalog import aliases, journal, models, store_link, subjects, versions
from modelyard.catalog.database import Connection
from modelyard.catalog.subjects import State
from modelyard.domain.aliases import Move
from modelyard.domain.events import Event
from modelyard.domain.names import ModelName
from modelyard.domain.upkeep import Rebuilt
from modelyard.errors import DamagedData, NotFound, Unavailable
from modelyard.runtime.context import Context
from modelyard.store import journal as segments
from modelyard.store.journal import Segment

_TRIES = 100


@dataclass
class History:
    """What a run of segments adds up to."""

    states: dict[str, tuple[State | None, datetime]] = field(default_factory=dict)
    moves: dict[str, list[Move]] = field(default_factory=lambda: defaultdict(list))
    pushed: set[str] = field(default_factory=set)
    deleted: set[str] = field(default_factory=set)
    empty: set[int] = field(default_factory=set)
    """The segments that stand for one that was given up."""
    damaged: dict[int, str] = field(default_factory=dict)
    """What is wrong with each segment that cannot be read."""

    def add(self, segment: Segment) -> None:
        self.empty |= set() if segment.events else {segment.number}
        self.states |= {name: (state, segment.time) for name, state in segment.states.items()}
        for model, move in _moves(segment.events):
            self.moves[model].append(move)
        for type, names in (("version.created", self.pushed), ("version.trashed", self.deleted)):
            names |= {f"{e.model}@{e.version}" for e in segment.events if e.type == type}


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
        namespace_id = subjects.adopt_namespace(tx, name.namespace)
        aliases.apply(tx, name, models.lock_or_create(tx, namespace_id, name), move)


def replay(ctx: Context, last: int, report: Rebuilt) -> History:
    """Apply the segments that the catalog lacks, and give what they add up to."""
    with ctx.db.write() as tx:
        written, history = store_link.lock(tx).journal_written, History()
        if last <= written:
            return history
        journal.reopen(tx, written)
        own = {each: subjects.read(tx, each) for each in subjects.of(journal.after(tx, written))}
    for segment in _read(ctx, range(written + 1, last + 1), history):
        with ctx.db.write() as tx:
            new = journal.adopt(tx, segment.number, segment.events)
            _apply_moves(tx, _moves(new))
            # If the catalog has the events, its own state is at least as new as the segment's.
            for subject in dict.fromkeys(subjects.of(new)):
                subjects.write(tx, subject, segment.states.get(subject), segment.time)
            store_link.update(tx, journal_cut=segment.number, journal_written=segment.number)
        report.events += len(new)
    with ctx.db.write() as tx:
        store_link.update(tx, journal_cut=last, journal_written=last)
    _keep_own_changes(ctx, written, last, history, own, report)
    return history


def _keep_own_changes(
    ctx: Context,
    written: int,
    last: int,
    replayed: History,
    own: dict[str, State | None],
    report: Rebuilt,
) -> None:
    """A database that was set back may have taken changes before that was noticed. They stand."""
    with ctx.db.read() as db:
        later = journal.after(db, last)
    models_moved = sorted({model for model, _ in _moves(later)} & replayed.moves.keys())
    both = sorted(set(subjects.of(later)) & replayed.states.keys() & own.keys())
    if not written or not (models_moved or both):
        return
    common = History()
    for _ in _read(ctx, range(1, written + 1), common):
        pass
    with ctx.db.write() as tx:
        for subject in both:
            theirs, time = replayed.states[subject]
            if before := common.states.get(subject, (None, time))[0]:
                subjects.write(tx, subject, subjects.merge(before, own[subject], theirs), time)
                report.problems.append(
                    f"{_spoken(subject)} was changed both before and after the database was set "
                    "back; the changes were merged, so check it"
                )
        moves = {model: common.moves[model] + replayed.moves[model] for model in models_moved}
        _rewrite_aliases(tx, moves, last)
    report.problems += [
        f"aliases of {model} were moved after the database was set back; check them"
        for model in models_moved
    ]


def _spoken(subject: str) -> str:
    return subject.replace(":", " ", 1).strip()


def _rewrite_aliases(tx: Connection, moves: dict[str, list[Move]], written: int) -> None:
    """From the journal's moves, and then from those that it does not have yet."""
    for model in moves:
        if model_id := models.find_id(tx, name := ModelName.parse(model)):
            models.lock(tx, name)
            aliases.forget(tx, model_id)
    _apply_moves(tx, ((model, move) for model, own in moves.items() for move in own))
    _apply_moves(tx, (each for each in _moves(journal.after(tx, written)) if each[0] in moves))


@dataclass
class Comparison:
    history: History
    written: int
    """The last segment in the history."""
    unknown_segments: list[int]
    """Those whose events the catalog lacks, as when one was brought back after a rebuild."""
    wrong_subjects: list[str]
    wrong_aliases: list[str]
    """Models, by name."""

    @property
    def problems(self) -> list[str]:
        wrong = [
            *(f"the events of segment {number}" for number in self.unknown_segments),
            *map(_spoken, self.wrong_subjects),
            *(f"the aliases of {model}" for model in self.wrong_aliases),
        ]
        return [f"the catalog differs from the journal on {each}" for each in wrong]


def compare(ctx: Context) -> Comparison:
    history, read = History(), 0
    for _ in range(_TRIES):  # Until the history has all that the snapshot knows to be written.
        with ctx.db.snapshot() as db:
            if (written := store_link.get(db).journal_written) == read:
                return _compare(db, history, written)
        for _ in _read(ctx, range(read + 1, written + 1), history):
            pass
        read = written
    raise Unavailable("the journal grows faster than it can be read; try again")


def _compare(db: Connection, history: History, written: int) -> Comparison:
    later = journal.after(db, written)
    changed, known = set(subjects.of(later)), journal.segments(db) | history.empty
    unknown = [n for n in range(1, written + 1) if n not in known and n not in history.damaged]
    found = Comparison(history, written, unknown, [], [])
    if history.damaged:  # The catalog may be the only one to know what was in them.
        return found
    for subject, (state, _) in history.states.items():
        if subject not in changed and not _agrees(db, subject, state):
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
    for number in found.unknown_segments:
        segment = segments.read(ctx.store, number)
        with ctx.db.write() as tx:
            journal.adopt(tx, number, segment.events)
    with ctx.db.write() as tx:
        moves = {model: found.history.moves[model] for model in found.wrong_aliases}
        _rewrite_aliases(tx, moves, found.written)
        changed = subjects.of(journal.after(tx, found.written))
        for subject in sorted(set(found.wrong_subjects).difference(changed)):
            subjects.write(tx, subject, *found.history.states[subject])
