"""The routes under /api/v1."""

from modelyard.api.routes import (
    aliases,
    approvals,
    audit,
    derivations,
    diffs,
    downloads,
    gates,
    namespaces,
    packing,
    push,
    retention,
    search,
    sessions,
    tensors,
    tokens,
    trash,
    trust,
    users,
    versions,
    webhooks,
)

ROUTERS = [
    each.router
    for each in (
        versions,
        diffs,
        downloads,
        push,
        sessions,
        packing,
        search,
        tensors,
        derivations,
        aliases,
        gates,
        approvals,
        trash,
        retention,
        users,
        tokens,
        namespaces,
        trust,
        audit,
        webhooks,
    )
]
