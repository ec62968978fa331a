"""What every tab of a model is about: the model, and one of its versions."""

from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, Request, Response

from modelyard.api.dependencies import Caller, Ctx, Name
from modelyard.domain.access import Actor, Role
from modelyard.domain.gates import Gate
from modelyard.domain.names import ModelName, parse_ref
from modelyard.domain.versions import Model, Version
from modelyard.formats.registry import FORMATS
from modelyard.runtime.context import Context
from modelyard.services.aliases import gates
from modelyard.services.versions import queries
from modelyard.web.rendering import render

FEATURED = "prod"


@dataclass(frozen=True, slots=True)
class Subject:
    request: Request
    ctx: Context
    actor: Actor
    name: ModelName
    model: Model
    version: Version | None
    """The one that the address names, or else the one in prod, or else the latest, if any."""
    gates: list[Gate]

    @property
    def key(self) -> tuple[Context, Actor, ModelName, int | str]:
        """What a service takes to find the version. By number, since an alias may move."""
        return self.ctx, self.actor, self.name, self.version.number if self.version else "latest"

    @property
    def has_graph(self) -> bool:
        found = FORMATS.get(self.version.format) if self.version else None
        return bool(found and found.has_graph)

    def has(self, role: Role) -> bool:
        return self.actor.has(role, self.name.namespace)

    def may_move(self, alias: str) -> bool:
        protected = any(gate.alias == alias and gate.rules.protected for gate in self.gates)
        return self.has(Role.MAINTAINER if protected else Role.WRITER)

    def may_remove(self, alias: str) -> bool:
        guarded = any(gate.alias == alias for gate in self.gates)
        return self.has(Role.MAINTAINER if guarded else Role.WRITER)

    @property
    def movable(self) -> list[str]:
        """The aliases to offer for a promotion."""
        known = [FEATURED, *self.model.aliases, *(gate.alias for gate in self.gates), "staging"]
        return list(filter(self.may_move, dict.fromkeys(known)))

    def render(self, template: str, **values: Any) -> Response:
        own = {"subject": self, "name": self.name, "model": self.model, "version": self.version}
        own["path"] = f"/models/{self.name}/versions/{self.key[-1]}"
        return render(self.request, template, self.actor, **own | values)


def _subject(ctx: Ctx, actor: Caller, name: Name, request: Request) -> Subject:
    named = request.path_params.get("ref")
    # First, so that a version in the trash is told from a model that never was.
    version = queries.get_version(ctx, actor, name, parse_ref(named)) if named else None
    model = queries.get_model(ctx, actor, name)
    if not version and model.latest:
        version = queries.get_version(ctx, actor, name, model.aliases.get(FEATURED, model.latest))
    return Subject(request, ctx, actor, name, model, version, gates.list_gates(ctx, actor, name))


Shown = Annotated[Subject, Depends(_subject)]
