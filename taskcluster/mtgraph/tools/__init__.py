"""Commands that are one section of a config: each runs that as a graph, and copies the result."""
