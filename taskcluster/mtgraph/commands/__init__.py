"""The commands of `mtgraph`, a module for each family. Each has `add_commands(commands)`."""
