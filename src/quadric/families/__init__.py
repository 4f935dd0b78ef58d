"""The kinds of classifier."""
