"""Translate, score and serve with a model.

A `glossary` is a TSV or CSV file of terms, or a mapping from each term to its translation.
"""

import itertools
import json
import logging
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from io import BufferedIOBase
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mtgraph.api.loading import Models, PathLike, locate_model, locate_models, require_extra
from mtgraph.api.quality import load_estimator, locate_estimator
from mtgraph.contract.errors import MtgraphError, UsageError
from mtgraph.pipeline.decoding.inputs import checked, in_portions
from mtgraph.pipeline.io.corpus import Pair, pair_lines
from mtgraph.pipeline.io.lines import read_blocks, read_lines
from mtgraph.settings.groups import INT8

if TYPE_CHECKING:
    from mtgraph.pipeline.decoding.text import TextTranslator

Terms = PathLike | Mapping[str, str] | None
_Judge = Callable[[list[Pair]], list[float]]

log = logging.getLogger(__name__)


def load_translator(
    model: Models,
    *,
    beam_size: int | None = None,
    int8: bool = False,
    store: PathLike | None = None,
    glossary: Terms = None,
) -> "TextTranslator":
    """An object whose `translate(lines)` can be called many times.

    With `int8`, a CPU translates faster, in 8-bit products.
    """
    from mtgraph.pipeline.decoding.glossary import Glossary, read_glossary  # Slow to import.
    from mtgraph.pipeline.decoding.loading import open_translator

    decoding: dict[str, Any] = {} if beam_size is None else {"beam-size": beam_size}
    if int8:
        decoding["precision"] = INT8
    translator = open_translator(locate_models(model, store), decoding)
    if glossary is None:
        return translator
    if isinstance(glossary, Mapping):
        return translator.with_glossary(Glossary(glossary))
    return translator.with_glossary(read_glossary(Path(glossary), translator.languages))


def translate(
    model: Models,
    lines: Iterable[str],
    *,
    beam_size: int | None = None,
    int8: bool = False,
    store: PathLike | None = None,
    glossary: Terms = None,
) -> Iterator[str]:
    """Translate line for line with any model directory, Marian's too, or a stored model's id.

    A line may hold several sentences, and line breaks. Several models decode together.
    """
    translator = load_translator(
        model, beam_size=beam_size, int8=int8, store=store, glossary=glossary
    )
    blocks = in_portions(checked([lines] if isinstance(lines, str) else lines, "The input"), len)
    return (line for block in blocks for line in translator.translate(block))


def translate_stream(
    model: Models,
    stream: BufferedIOBase,
    name: str,
    *,
    quality: PathLike | None = None,
    **options: Any,
) -> Iterator[list[str]]:
    """Translate the lines of a stream as they arrive, in lists. Messages call it `name`.

    With the estimator in `quality`, a tab and its score follow each line. The `options` are those
    of `load_translator`.
    """
    translator, judge = _load(model, quality, options)
    seen = 0
    for block in read_blocks(stream, name):
        for sources in in_portions(checked(block, name, seen + 1), len):
            lines = translator.translate(sources)
            if judge:
                found = judge(list(zip(sources, lines, strict=True)))
                lines = [f"{line}\t{value:.4f}" for line, value in zip(lines, found, strict=True)]
            yield lines
        seen += len(block)


def translate_file(
    model: Models,
    source: PathLike,
    output: PathLike,
    *,
    quality: PathLike | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
    **options: Any,
) -> int:
    """Translate a PO, XLIFF, HTML, Markdown or text file. Returns the number of texts translated.

    The suffix of `source` chooses the format. In a catalog only the empty entries are filled, and
    the estimator in `quality` notes its score on each. `on_progress` is told how many of how many
    texts are done. The `options` are those of `load_translator`.
    """
    from mtgraph.pipeline.documents.files import FileJob  # Slow to import.

    job = FileJob(Path(source), Path(output), with_quality=bool(quality))
    return job.run(*_load(model, quality, options), on_progress)


def _load(
    model: Models, quality: PathLike | None, options: Mapping[str, Any]
) -> tuple["TextTranslator", _Judge | None]:
    try:
        translator = load_translator(model, **options)
        if not quality:
            return translator, None
        estimator = load_estimator(quality, translator.languages)
    except MtgraphError as error:
        raise UsageError(str(error)) from None
    return translator, lambda pairs: [each.quality for each in estimator.estimate(pairs)]


def score(
    model: Models, pairs: Iterable[tuple[str, str]], *, store: PathLike | None = None
) -> Iterator[float]:
    """The natural logarithm of each translation's probability, given its source."""
    translator = load_translator(model, store=store)

    first, second = itertools.tee(pairs)
    sources = checked((source for source, _ in first), "The source")
    targets = checked((target for _, target in second), "The translation")

    def scores() -> Iterator[float]:
        line = 1
        for block in in_portions(zip(sources, targets, strict=True), lambda p: sum(map(len, p))):
            yield from translator.score(block, line)
            line += len(block)

    return scores()


def score_files(
    model: Models, source: PathLike, target: PathLike, *, store: PathLike | None = None
) -> Iterator[float]:
    """`score` for the lines of two files."""
    files = Path(source), Path(target)
    sides = [checked(read_lines(path, vet=True), path) for path in files]
    # Read through first, so that bad files give no output at all; but once, as they may be pipes.
    with tempfile.TemporaryFile("w+") as spool:
        spool.writelines(f"{json.dumps(pair)}\n" for pair in pair_lines(sides, [*map(str, files)]))
        spool.seek(0)
        yield from score(model, map(json.loads, spool), store=store)


def serve(
    model: PathLike,
    host: str = "127.0.0.1",
    port: int = 8000,
    *,
    beam_size: int | None = None,
    int8: bool = False,
    store: PathLike | None = None,
    glossary: Terms = None,
    quality: PathLike | None = None,
    allowed_hosts: Iterable[str] = (),
    token: str | None = None,
    on_ready: Callable[[str], None] = log.info,
    **limits: Any,
) -> None:
    """Serve a model over HTTP until interrupted. `on_ready` is told the address.

    With the estimator in `quality`, requests can ask for estimates. `allowed_hosts` are the
    service's public names. The controls need `token`, which defaults to $MTGRAPH_SERVE_TOKEN. The
    limits are `body_bytes`, `queued_inputs` and `seconds`.
    """
    require_extra("serve", "Serving")
    from mtgraph.pipeline.serving import access, app, server

    folder = locate_model(model, store)
    server.serve(
        folder,
        lambda: load_translator(folder, beam_size=beam_size, int8=int8, glossary=glossary),
        (host, port),
        app.Limits(**limits),
        access.Access(host, [*allowed_hosts], token or os.getenv(access.TOKEN_VARIABLE)),
        on_ready,
        locate_estimator(quality) if quality else None,
    )
