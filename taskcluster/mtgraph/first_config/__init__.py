"""From a user's own files to a first config: what `mtgraph init` is made of."""
