"""The audit log, and the webhooks that pass it on."""
