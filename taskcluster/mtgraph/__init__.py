"""Train machine translation models as a Taskgraph task graph."""
