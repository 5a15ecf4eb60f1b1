"""Translation memories (TMX)."""

import functools
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

from mtgraph.pipeline.data import locales, markup
from mtgraph.pipeline.data.importing import Import, Row
from mtgraph.pipeline.io.logs import log
from mtgraph.pipeline.spec.errors import MtgraphError


def _stand_in(element: Element) -> str | None:
    return "" if element.tag in markup.NATIVE_CODE else None


def _units(path: Path, job: Import) -> Iterator[dict[str, str]]:
    """Each translation unit's segments by language."""
    for unit, _ in markup.read_units(path, job.name, "tmx", ["tu"], job.settings.encoding_of(0)):
        segments: dict[str, str] = {}
        for variant in unit.findall("tuv"):
            if (segment := variant.find("seg")) is not None:
                language = (variant.get("xml:lang") or variant.get("lang", "")).strip()
                segments.setdefault(language, markup.text_of(segment, _stand_in))
        yield segments


def tmx_rows(path: Path, job: Import) -> Iterator[Row]:
    """One row for each unit, so messages count units."""
    assign = functools.lru_cache(maxsize=256)(locales.assign)
    seen, found, lacking = set[str](), 0, 0
    for unit in _units(path, job):
        codes = assign(job.languages, tuple(unit))
        if None not in codes:
            found += 1
            yield tuple(unit[code] for code in codes if code is not None)
        else:
            lacking += 1
            if len(seen) < 50:
                seen.update(unit)
            job.statistics.drop("other-languages", tuple(unit.values())[:2])
            yield ()
    wanted = " and ".join(job.languages)
    if lacking and not found:
        raise MtgraphError(
            f"{job.name} has no unit with {wanted}. Its languages are: "
            f"{', '.join(sorted(filter(None, seen))) or 'not stated'}. Check src and trg."
        )
    if lacking:
        log.info(f"{job.name}: {lacking:,} units do not hold {wanted}.")
