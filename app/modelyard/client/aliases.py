"""Aliases, gates and approvals. A `subject` is a namespace, or one `team/model`."""

from collections.abc import Iterator
from datetime import datetime
from types import EllipsisType
from typing import Any

from modelyard.client.base import Connection
from modelyard.domain.aliases import Move, Promotion
from modelyard.domain.gates import Approval, Gate, Rules
from modelyard.domain.names import parse_new_ref, parse_version


class Aliases(Connection):
    def promote(
        self,
        version: str,
        alias: str,
        *,
        expected: int | EllipsisType | None = ...,
        reason: str = "",
        override: bool = False,
        dry_run: bool = False,
    ) -> Promotion:
        """With `expected`, only if the alias is at that number, or for None not set."""
        name, ref = parse_version(version)
        body: dict[str, Any] = {"reason": reason, "override": override, "dry_run": dry_run}
        body |= {"version": ref} | ({} if expected is ... else {"expected": expected})
        return self.http.call(
            Promotion, "PUT", self._alias(str(name), alias), body=body, repeatable=dry_run
        )

    def rollback(
        self,
        model: str,
        alias: str,
        *,
        reason: str = "",
        override: bool = False,
        dry_run: bool = False,
    ) -> Promotion:
        body = {"reason": reason, "override": override, "dry_run": dry_run}
        return self.http.call(Promotion, "POST", f"{self._alias(model, alias)}/rollback", body=body)

    def alias(self, model: str, alias: str, at: datetime | str | None = None) -> Move:
        """The move that put an alias where it is, or where it was at a time."""
        return self.http.call(Move, "GET", self._alias(model, alias), {"at": at})

    def remove_alias(
        self, model: str, alias: str, reason: str = "", *, expected: int | None = None
    ) -> None:
        """With `expected`, only if the alias is at that number."""
        self.http.send(
            "DELETE", self._alias(model, alias), {"reason": reason, "expected": expected}
        )

    def history(self, model: str, alias: str | None = None) -> Iterator[Move]:
        return self.http.items(Move, f"{self._model(model)}/history", alias=alias)

    def approve(self, version: str, comment: str = "") -> None:
        self.http.send("POST", f"{self._version(version)}/approvals", body={"comment": comment})

    def withdraw_approval(self, version: str) -> None:
        self.http.send("DELETE", f"{self._version(version)}/approvals")

    def approvals(self, version: str) -> Iterator[Approval]:
        return self.http.items(Approval, f"{self._version(version)}/approvals")

    def _alias(self, model: str, alias: str) -> str:
        return f"{self._model(model)}/aliases/{parse_new_ref('alias', alias)}"

    def gates(self, subject: str) -> Iterator[Gate]:
        return self.http.items(Gate, f"{self._subject(subject)}/gates")

    def set_gate(self, subject: str, alias: str, rules: Rules, *, future: bool = False) -> Gate:
        """`future` allows a model that does not exist yet."""
        path = f"{self._subject(subject)}/gates/{parse_new_ref('alias', alias)}"
        return self.http.call(Gate, "PUT", path, {"future": future}, rules, repeatable=True)

    def remove_gate(self, subject: str, alias: str) -> None:
        self._delete(f"{self._subject(subject)}/gates", alias)
