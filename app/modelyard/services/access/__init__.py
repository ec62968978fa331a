"""Who may do what: users, namespaces, tokens, signing in, and trust in CI jobs."""
