"""Users, tokens, namespaces, and trust in CI jobs."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

from modelyard.client.base import Connection
from modelyard.domain.access import (
    Actor,
    GroupRole,
    Issuer,
    Member,
    Namespace,
    NewToken,
    Token,
    TrustRule,
    Usage,
    User,
    parse_group,
)
from modelyard.domain.names import parse_name


class Access(Connection):
    def me(self) -> Actor:
        return self.http.call(Actor, "GET", "/me")

    def users(self, search: str | None = None) -> Iterator[User]:
        return self.http.items(User, "/users", search=search)

    def user(self, user: str) -> User:
        return self.http.call(User, "GET", f"/users/{parse_name('user name', user)}")

    def set_user(self, user: str, *, existing: bool = False, **fields: Any) -> User:
        """The fields are `kind`, `admin`, `email` and `subject`.

        To give an email or a subject to a user who exists already, say so with `existing`.
        """
        parse_name("user name", user)  # The server is told how it was spelt.
        path, headers = f"/users/{user.strip()}", {"If-Match": "*"} if existing else {}
        return self.http.call(User, "PUT", path, body=fields, headers=headers, repeatable=True)

    def user_dependents(self, user: str) -> Iterator[Token]:
        """The tokens that removing a user would revoke."""
        return self.http.items(Token, f"/users/{parse_name('user name', user)}/dependents")

    def remove_user(self, user: str) -> None:
        self._delete("/users", user)

    def tokens(self, user: str | None = None) -> Iterator[Token]:
        return self.http.items(Token, "/tokens", user=user)

    def create_token(
        self,
        name: str = "",
        user: str | None = None,
        namespace: str | None = None,
        role: str | None = None,
        expires_at: datetime | str | None = None,
    ) -> NewToken:
        body = {
            "name": name,
            "user": user,
            "namespace": namespace,
            "role": role,
            "expires_at": expires_at,
        }
        return self.http.call(NewToken, "POST", "/tokens", body=body)

    def token_dependents(self, token_id: int) -> Iterator[Token]:
        """The other tokens that revoking one would revoke."""
        return self.http.items(Token, f"/tokens/{token_id:d}/dependents")

    def revoke_token(self, token_id: int) -> None:
        self._delete("/tokens", token_id)

    def namespaces(self) -> Iterator[Namespace]:
        return self.http.items(Namespace, "/namespaces")

    def set_namespace(self, namespace: str, **fields: Any) -> Namespace:
        """The fields are `open` and `quota`."""
        return self._put(Namespace, "/namespaces", namespace, fields)

    def remove_namespace(self, namespace: str) -> None:
        self._delete("/namespaces", namespace)

    def usage(self, namespace: str) -> Usage:
        return self.http.call(Usage, "GET", f"{self._namespace(namespace)}/usage")

    def members(self, namespace: str) -> Iterator[Member]:
        return self.http.items(Member, f"{self._namespace(namespace)}/members")

    def set_member(self, namespace: str, user: str, role: str) -> Member:
        return self._put(Member, f"{self._namespace(namespace)}/members", user, {"role": role})

    def remove_member(self, namespace: str, user: str) -> None:
        self._delete(f"{self._namespace(namespace)}/members", user)

    def groups(self, namespace: str) -> Iterator[GroupRole]:
        return self.http.items(GroupRole, f"{self._namespace(namespace)}/groups")

    def set_group(self, namespace: str, group: str, role: str) -> GroupRole:
        path = f"{self._namespace(namespace)}/groups/{parse_group(group)}"
        return self.http.call(GroupRole, "PUT", path, body={"role": role}, repeatable=True)

    def remove_group(self, namespace: str, group: str) -> None:
        self.http.send("DELETE", f"{self._namespace(namespace)}/groups/{parse_group(group)}")

    def issuers(self) -> Iterator[Issuer]:
        return self.http.items(Issuer, "/issuers")

    def set_issuer(self, name: str, url: str) -> Issuer:
        return self._put(Issuer, "/issuers", name, {"url": url})

    def remove_issuer(self, name: str) -> None:
        self._delete("/issuers", name)

    def trust_rules(self, namespace: str) -> Iterator[TrustRule]:
        return self.http.items(TrustRule, f"{self._namespace(namespace)}/trust-rules")

    def set_trust_rule(
        self,
        namespace: str,
        name: str,
        issuer: str,
        claims: Mapping[str, str],
        audience: str = "modelyard",
        role: str = "writer",
    ) -> TrustRule:
        body = {"issuer": issuer, "claims": claims, "audience": audience, "role": role}
        return self._put(TrustRule, f"{self._namespace(namespace)}/trust-rules", name, body)

    def remove_trust_rule(self, namespace: str, name: str) -> None:
        self._delete(f"{self._namespace(namespace)}/trust-rules", name)
