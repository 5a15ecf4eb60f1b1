"""Translators' files say how far each translation has come. Only finished ones are data."""

from mtgraph.pipeline.data.importing import Import
from mtgraph.pipeline.io.logs import log
from mtgraph.pipeline.spec.reading import advice

REASON = "unfinished"


def is_unfinished(translation: str, state: str, job: Import) -> bool:
    """`state` is one of XLIFF's, or empty."""
    state = state.strip().lower().removeprefix("x-")
    is_draft = state in ("new", "initial") or state.startswith(("needs-", "needs "))
    return not translation.strip() or (is_draft and not job.settings.drafts)


def report(job: Import, unit: str) -> None:
    if count := job.statistics.dropped[REASON]:
        message = f"{job.name}: {unit} left out for having no finished translation: {count:,}."
        if not job.settings.drafts:
            message += f" To read those whose state is new or needs-*, {advice('drafts: true')}."
        log.warning(message)
