"""The types and naming rules that every other package shares."""
