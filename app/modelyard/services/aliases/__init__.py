"""Moving aliases, and the gates and approvals that guard them."""
