"""Deleting versions, and bringing them back."""

from collections.abc import Iterator

from modelyard.client.base import Connection
from modelyard.domain.trash import Trashed


class Trash(Connection):
    def delete(self, name: str, *, force: bool = False) -> None:
        """Move `team/model@ref` to the trash, or without a ref the whole model.

        `force` also takes a version that a rollback or an adapter needs.
        """
        path = self._version(name) if "@" in name else self._model(name)
        self.http.send("DELETE", path, {"force": force})

    def restore(self, name: str) -> None:
        self.http.send(
            "POST", f"{self._version(name) if '@' in name else self._model(name)}/restore"
        )

    def purge(self, version: str) -> None:
        self.http.send("POST", f"{self._version(version)}/purge", repeatable=True)

    def trash(self, model: str | None = None) -> Iterator[Trashed]:
        return self.http.items(Trashed, "/trash", model=model)
