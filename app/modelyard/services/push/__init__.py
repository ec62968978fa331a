"""Making a version: from files in one request, from an upload session, or from another version."""
