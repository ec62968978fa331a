"""The states of a version."""

# The states of a version. A void one is a reservation that was given up.
PENDING, LIVE, TRASHED, PURGED, VOID = "pending", "live", "trashed", "purged", "void"
