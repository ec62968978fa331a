"""The gates that a version must pass to get an alias."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import Literal

from modelyard.domain.diff import Snapshot, compatibility
from modelyard.domain.options import parse_key, parse_metric, parse_text
from modelyard.domain.versions import Verdict
from modelyard.errors import InvalidRequest, sample

_SIGNS = str.maketrans(
    dict.fromkeys("≥≧⩾", ">=") | dict.fromkeys("≤≦⩽", "<=") | {"＞": ">", "＜": "<", "＝": "="}
)


@dataclass(frozen=True, slots=True)
class MetricRule:
    __pydantic_config__ = {"extra": "forbid", "allow_inf_nan": False}  # noqa: RUF012

    name: str
    min: float | None = None
    max: float | None = None
    no_worse: Literal["higher_is_better", "lower_is_better"] | None = None
    """Than the version that has the alias now."""
    tolerance: float = 0
    """By how much it may be worse."""


@dataclass(frozen=True, slots=True)
class Rules:
    __pydantic_config__ = {"extra": "forbid"}  # noqa: RUF012

    protected: bool = False
    """Only maintainers may move the alias."""
    compatible: bool = False
    finite: bool = False
    inspected: bool = False
    tags: list[str] = field(default_factory=list)
    """Each `key` or `key=value`."""
    metrics: list[MetricRule] = field(default_factory=list)
    approvals: int = 0
    no_code: bool = False
    """Loading the version must run no code from its files."""
    licenses: list[str] = field(default_factory=list)
    """If there are any, the version's card must name only licences among these."""


@dataclass(frozen=True, slots=True)
class Gate:
    alias: str
    model: str | None
    """Null for a gate on the whole namespace."""
    rules: Rules


@dataclass(frozen=True, slots=True)
class Check:
    rule: str
    passed: bool
    detail: str


@dataclass(frozen=True, slots=True)
class Approval:
    user: str
    comment: str
    time: datetime


def evaluate(
    rules: Rules, candidate: Snapshot, holder: Snapshot | None, approvers: Sequence[str]
) -> Iterator[Check]:
    """A rule that cannot be evaluated fails. `holder` is the version that would be replaced."""
    verdict = candidate.verdict
    if rules.compatible:
        compatible, reasons = compatibility.judge(holder, candidate) if holder else (True, [])
        passing = f"callers of {holder.name} can call it" if holder else "it replaces no version"
        yield Check("compatible", compatible is True, "; ".join(reasons) or passing)
    if rules.finite:
        count = verdict.non_finite_count
        found = (
            "its weights are not known" if count is None else f"{count:,} NaN or infinite values"
        )
        yield Check("finite", count == 0, found)
    if rules.inspected:
        unread = [file.path for file in verdict.files if file.role == "uninspected"]
        found = (
            f"not inspected: {', '.join(unread[:5])}" if unread else "all weights were inspected"
        )
        yield Check("inspected", not unread, found)
    if rules.no_code:
        yield _no_code(verdict)
    if rules.licenses:
        named = verdict.card and verdict.card.license
        allowed = bool(named and set(named.split(", ")) <= set(rules.licenses))
        found = f"it is {named!r}" if named else "its card names none"
        yield Check("license", allowed, f"{found}, and must be {' or '.join(rules.licenses)}")
    for tag in rules.tags:
        key, equals, wanted = tag.partition("=")
        value = candidate.tags.get(key)
        passed = value is not None and (not equals or value == wanted)
        yield Check(f"tag {tag}", passed, "it is missing" if value is None else f"it is {value!r}")
    for metric in rules.metrics:
        yield from _metric(metric, candidate, holder)
    if rules.approvals:
        found = f"{len(approvers)} of {rules.approvals}, from people other than its author"
        yield Check("approvals", len(approvers) >= rules.approvals, found)


def _no_code(verdict: Verdict) -> Check:
    if verdict.code:
        return Check("no code", False, f"loading it would run {sample(verdict.code)}")
    if unread := [file.path for file in verdict.files if file.role == "uninspected"]:
        return Check("no code", False, f"not inspected: {sample(unread)}")
    if verdict.code is None:
        return Check(
            "no code", False, "an earlier release read it; run `modelyard admin reinspect`"
        )
    return Check("no code", True, "loading it runs no code from its files")


def _metric(rule: MetricRule, candidate: Snapshot, holder: Snapshot | None) -> Iterator[Check]:
    name, value = f"metric {rule.name}", candidate.metrics.get(rule.name)
    if value is None:
        yield Check(name, False, "it is missing")
        return
    if rule.min is not None:
        yield Check(name, value >= rule.min, f"it is {value}, and must be at least {rule.min}")
    if rule.max is not None:
        yield Check(name, value <= rule.max, f"it is {value}, and must be at most {rule.max}")
    if rule.no_worse and holder:
        present = holder.metrics.get(rule.name)
        if present is None:
            yield Check(name, False, f"{holder.name} lacks it, so the two cannot be compared")
            return
        sign = 1 if rule.no_worse == "higher_is_better" else -1
        # In decimal, so that 0.91 is within 0.01 of 0.92.
        loss = sign * (Decimal(repr(present)) - Decimal(repr(value)))
        detail = f"it is {value}, and must be no worse than {present} in {holder.name}"
        yield Check(name, loss <= Decimal(repr(rule.tolerance)), detail)


def parse_metric_name(text: str) -> str:
    """A comparison that was taken for a name would be a rule on no metric at all."""
    if re.search(r"[<>=≠]|\scurrent\b", text.translate(_SIGNS), re.IGNORECASE):
        raise InvalidRequest(f"write the rule {text[:100]!r} with >= or <=")
    return parse_key("metric", text)


def parse_license(text: str) -> str:
    if not (name := parse_text("licence", text, 200).lower()) or "," in name:
        raise InvalidRequest(f"give each licence by itself, as in apache-2.0, not {text[:100]!r}")
    return name


def parse_metric_rule(text: str) -> MetricRule:
    """`f1>=0.9`, `loss<=current`, `f1>=current-0.01`, or just a name that must be there."""
    name, operator, bound = [*re.split(r"([<>]=)", text.translate(_SIGNS), maxsplit=1), "", ""][:3]
    name, bound = parse_metric_name(name), "".join(bound.lower().split()).replace("−", "-")
    if not operator:
        return MetricRule(name)
    at_least = operator == ">="
    if not bound.startswith("current"):
        value = parse_metric(name, bound)
        return MetricRule(name, min=value) if at_least else MetricRule(name, max=value)
    margin = parse_metric(name, bound.removeprefix("current") or "0")
    if margin and (margin < 0) != at_least:
        raise InvalidRequest(f"the margin in {text!r} must make the rule easier, not harder")
    return MetricRule(
        name, no_worse="higher_is_better" if at_least else "lower_is_better", tolerance=abs(margin)
    )
