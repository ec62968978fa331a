"""What the parts of the plugin share: the client, and errors in MLflow's terms."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache

from mlflow.exceptions import RestException

from modelyard.client import Client
from modelyard.domain.mlflow.view import error_fields
from modelyard.domain.names import ModelName
from modelyard.domain.versions import Model, Version
from modelyard.errors import ModelyardError, Unauthenticated


class StagesClient(Client):
    def enter(self, namespace: str) -> None:
        """A CI job logs in to one namespace at a time, and not every route names one."""
        self.http.token_for(self._namespace(namespace))

    def registered(self, namespace: str) -> list[Model]:
        """A namespace that is mistyped, or closed to the caller, does not pass for an empty one."""
        self.enter(namespace)
        if not (found := list(self.models(namespace, empty=True))):
            next(self.gates(namespace), None)
        return found

    def staged(self, models: Sequence[str]) -> list[Version]:
        """They are of one namespace."""
        parsed = list(map(ModelName.parse, models))
        path = f"/namespaces/{parsed[0].namespace}/mlflow-stages"
        return self.http.call(list[Version], "GET", path, {"name": [m.name for m in parsed]})


def client() -> StagesClient:
    """One for a process, since CI may log in only once and a fork must not share its sockets."""
    return _client(os.getpid(), os.environ.get("MODELYARD_URL"), os.environ.get("MODELYARD_TOKEN"))


@lru_cache(maxsize=8)
def _client(process: int, url: str | None, token: str | None) -> StagesClient:
    return StagesClient(url, token)


@contextmanager
def translating() -> Iterator[None]:
    """Code that was written for an MLflow server catches RestException, or its base class."""
    try:
        yield
    except Unauthenticated as error:
        advice = "the plugin takes its token from MODELYARD_TOKEN or `modelyard login`"
        raise RestException(error_fields(Unauthenticated(f"{error.detail}; {advice}"))) from None
    except ModelyardError as error:
        raise RestException(error_fields(error)) from None
