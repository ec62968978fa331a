"""What the parts of the plugin share: the client, and errors in MLflow's terms."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache

from mlflow.exceptions import RestException

from modelyard.client import Client
from modelyard.domain.mlflow.view import error_fields
from modelyard.domain.names import ModelName
from modelyard.domain.versions import Version
from modelyard.errors import ModelyardError


class StagesClient(Client):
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
    except ModelyardError as error:
        raise RestException(error_fields(error)) from None
