"""Neural filters and metrics."""
