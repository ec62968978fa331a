"""Deleting versions, and bringing them back."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from modelyard.client.base import Connection
from modelyard.domain.trash import Trashed

if TYPE_CHECKING:
    pass


class Trash(Connection):
    def delete(self, name: str) -> None:
        """Move `team/model@ref` to the trash, or without a ref the whole model."""
        self.http.send("DELETE", self._version(name) if "@" in name else self._model(name))

    def restore(self, name: str) -> None:
        self.http.send(
            "POST", f"{self._version(name) if '@' in name else self._model(name)}/restore"
        )

    def purge(self, version: str) -> None:
        self.http.send("POST", f"{self._version(version)}/purge", repeatable=True)

    def trash(self, model: str | None = None) -> Iterator[Trashed]:
        return self.http.items(Trashed, "/trash", model=model)
