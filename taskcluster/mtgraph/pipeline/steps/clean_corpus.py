"""Drop the pairs of one dataset that cannot be good translations."""

import argparse

from mtgraph.contract.errors import UsageError
from mtgraph.pipeline.corpus.cleaning import clean, read_part
from mtgraph.pipeline.corpus.statistics import Statistics
from mtgraph.pipeline.io.corpus import pair_files, read_columns, write_columns
from mtgraph.settings.cleaning import CleaningSettings


def run(options: argparse.Namespace) -> None:
    settings, statistics = CleaningSettings.from_options(vars(options)), Statistics()
    languages, part, parts = options.languages, options.part, options.parts
    if part > parts:
        raise UsageError(f"There is no part {part} of {parts}. Give --part 1 to {parts}.")
    name = options.name if parts == 1 else f"{options.name} (part {part} of {parts})"
    files = pair_files(options.corpus, *languages)
    blocks, whole = read_part(files, part, parts), read_columns(files) if parts > 1 else None
    cleaned = clean(blocks, languages, settings, statistics, name, whole=whole)
    write_columns(pair_files(options.output, *languages), cleaned)
    statistics.publish(options.output, name)
    if statistics.total or parts == 1:  # A small dataset does not fill all parts.
        statistics.warn_if_empty(name)
