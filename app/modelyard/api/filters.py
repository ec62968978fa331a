"""The filters of searches, the audit log and the trash, which routes and pages share."""

from pydantic import Field

from modelyard.api.dependencies import (
    FullName,
    NamespaceName,
    Paged,
    Text,
    Time,
)
from modelyard.domain import search
from modelyard.domain.events import EventFilter, EventType
from modelyard.domain.names import MAX_NUMBER
from modelyard.domain.options import parse_shape, parse_tag_filter
from modelyard.domain.trash import TrashFilter

_ANY = "Any one of several may match."


class SearchQuery(Paged):
    q: Text = Field("", description="Words to find in the name, label, description, tags or card.")
    namespace: list[NamespaceName] = Field([], max_length=20, description=_ANY)
    model: FullName | None = None
    format: list[Text] = Field([], max_length=20, description=_ANY)
    license: list[Text] = Field([], max_length=20, description=_ANY)
    task: list[Text] = Field([], max_length=20, description=_ANY)
    base: list[Text] = Field([], max_length=20, description=f"A card's base model. {_ANY}")
    fingerprint: Text = ""
    author: Text = ""
    tag: list[str] = Field([], max_length=20, description="`key` or `key=value`")
    metric: list[str] = Field([], max_length=20, description="Such as `accuracy>=0.9`.")
    layer_type: list[Text] = Field([], max_length=20)
    input_shape: list[str] = Field([], max_length=5)
    output_shape: list[str] = Field([], max_length=5)
    min_parameters: int | None = Field(None, ge=0, lt=2**62)
    max_parameters: int | None = Field(None, ge=0, lt=2**62)
    after: Time | None = Field(None, description="Pushed at or after this time.")
    before: Time | None = None
    sort: str = Field("-time", description="`time`, `size` or `metric:NAME`; `-` descends.")

    def parse(self) -> search.Search:
        named = ("fingerprint", "model", "author")
        terms = [f"tag:{parse_tag_filter(text)}" for text in self.tag]
        terms += [f"{name}:{value.lower()}" for name in named if (value := getattr(self, name))]
        terms += [f"layer:{search.fold(text)}" for text in self.layer_type if text]
        choices = [
            [f"{name}:{search.fold(text)}" for text in getattr(self, name) if text]
            for name in ("namespace", "format", "license", "task", "base")
        ]
        shapes = (("input", self.input_shape), ("output", self.output_shape))
        return search.Search(
            search.parse_words(self.q),
            [[term] for term in terms]
            + list(filter(None, choices))
            + [
                search.shape_terms(kind, parse_shape(text))
                for kind, texts in shapes
                for text in texts
                if text
            ],
            list(map(search.parse_bound, self.metric)),
            self.min_parameters,
            self.max_parameters,
            self.after,
            self.before,
            search.parse_order(self.sort),
        )


class EventQuery(Paged):
    namespace: NamespaceName | None = None
    model: FullName | None = None
    version: int | None = Field(None, ge=1, le=MAX_NUMBER)
    type: EventType | None = None
    actor: Text | None = None
    user: Text | None = Field(None, description="The person concerned.")
    after: Time | None = None
    before: Time | None = None

    def parse(self) -> EventFilter:
        return EventFilter(**self.model_dump(exclude=set(Paged.model_fields)))


class TrashQuery(Paged):
    model: FullName | None = None
    namespace: NamespaceName | None = None
    deleted_by: Text = ""
    q: Text = Field("", description="Words to find in the model's name.")

    def parse(self) -> TrashFilter:
        return TrashFilter(self.model, self.namespace, self.deleted_by, search.parse_words(self.q))
