"""Execute task definitions on this machine, as a Taskcluster worker would."""
