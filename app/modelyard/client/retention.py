"""Retention rules. A `subject` is a namespace, or one `team/model`."""

from collections.abc import Iterator

from modelyard.client.base import Connection
from modelyard.domain.retention import Expiring, Retention


class RetentionRules(Connection):
    def retention(self, namespace: str) -> Iterator[Retention]:
        return self.http.items(Retention, f"{self._namespace(namespace)}/retention")

    def set_retention(
        self,
        subject: str,
        keep_last: int | None = None,
        keep_days: int | None = None,
        *,
        dry_run: bool = False,
        future: bool = False,
    ) -> Expiring:
        path, body = (
            f"{self._subject(subject)}/retention",
            {"keep_last": keep_last, "keep_days": keep_days},
        )
        return self.http.call(
            Expiring, "PUT", path, {"dry_run": dry_run, "future": future}, body, repeatable=True
        )

    def remove_retention(self, subject: str) -> None:
        self._delete(self._subject(subject), "retention")
