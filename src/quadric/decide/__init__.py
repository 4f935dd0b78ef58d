"""From class densities to decisions, boundaries and p-values."""
