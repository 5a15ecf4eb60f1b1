"""Sort a user's files into corpora: which belong together, in what languages, for what role."""

import glob
import itertools
import logging
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mtgraph.first_config import languages
from mtgraph.pipeline.spec.errors import UsageError
from mtgraph.pipeline.spec.tables import suffix, table_format

log = logging.getLogger(__name__)

_MOST_FILES = 10_000
_MOST_NAMED = 5
_CATALOGS = ("po", "mo")
# In a folder, these are passed over without a word.
_NO_CORPORA = (*_CATALOGS, "yml", "yaml", "json", "md", "py", "sh", "log", "spm", "npz", "pot")
_ROLE_WORDS = {
    "devtest": ("dev", "devtest", "devset", "newsdev", "val", "valid", "validation", "tune"),
    "test": ("test", "testset", "newstest", "tst", "eval"),
    "mono": ("mono", "monolingual"),
}
_SIDE_WORDS = (("src", "source"), ("trg", "tgt", "target"))


@dataclass(frozen=True)
class Corpus:
    role: str
    # Two sides; or one table, folder of catalogs or monolingual text.
    paths: tuple[Path, ...]
    # What the files state, in their order. It may be nothing.
    languages: tuple[str, ...] = ()
    # Whether the user, a name or a header put the source first.
    directed: bool = True


def find_corpora(named: Sequence[Path], role: str, given: Sequence[str]) -> list[Corpus]:
    """The parallel corpora among files and folders. `given` are the languages known so far."""
    paths = list(dict.fromkeys(path for each in named for path in expand(each)))
    files = [path for path in paths if not path.is_dir()]
    corpora, rest = _pair(files, role, given)
    if len(rest) == 2 and all(suffix(path.name) not in _CATALOGS for path in rest):
        stated = tuple(filter(None, (_language_of(path, given) for path in rest)))
        corpora.append(Corpus(role, tuple(rest), stated if len(set(stated)) == 2 else ()))
    elif rest:
        raise UsageError(
            f"Found no other side for {_listed(rest)}. Give a source file and a target file, a "
            "table with both, such as a .tsv or .tmx, or a folder (for gettext catalogs too)."
        )
    if files != [path for path in named if path in files]:  # The order is not the user's.
        corpora = list(map(_undirected, corpora))
    if role == "train" and (doubtful := [path for path in files if _role_in(path.name)]):
        log.warning(
            f"{_listed(doubtful)} will be trained on. --devtest and --test keep sets apart."
        )
    for folder in (path for path in paths if path.is_dir()):
        corpora += _in_folder(folder, role, given)
    return corpora


def expand(path: Path) -> list[Path]:
    """A file or folder; or the files that `data/train.[LANG]` or `data/train` stands for."""
    if os.path.exists(path):  # noqa: PTH110 (Path's raises for a name that is too long)
        return [path]
    pattern = "*".join(map(glob.escape, str(path).split("[LANG]")))
    found = sorted(glob.glob(pattern if "[LANG]" in str(path) else f"{pattern}.*"))  # noqa: PTH207
    if not found:
        raise UsageError(f"Found no file or folder {path}. Check the path.")
    return list(map(Path, found))


def _in_folder(folder: Path, role: str, given: Sequence[str]) -> list[Corpus]:
    everything = list(itertools.islice(_walk(folder), _MOST_FILES + 1))
    if len(everything) > _MOST_FILES:
        raise UsageError(f"{folder} holds over {_MOST_FILES:,} files. Name the corpora in it.")
    roles: dict[str, list[Path]] = {}
    for path in (path for path in everything if suffix(path.name) not in _NO_CORPORA):
        stated = _role_in(str(path.relative_to(folder))) if role == "train" else None
        roles.setdefault(stated or role, []).append(path)
    corpora, rest = [], []
    for path in roles.pop("mono", []):
        if language := _language_of(path, given):
            corpora.append(Corpus("mono", (path,), (language,)))
        else:
            rest.append(path)
    for name, files in roles.items():
        paired, unpaired = _pair(files, name, given)
        corpora += map(_undirected, paired)
        rest += unpaired
    if any(suffix(path.name) in _CATALOGS for path in everything):
        corpora.append(Corpus(role, (folder,)))
    if not any(corpus.role == role for corpus in corpora):
        raise UsageError(
            f"Found no {role} corpus in {folder}. Its files should be named as in train.en and "
            "train.de, or be tables such as .tsv or .tmx. Name the files, or give --src and --trg."
        )
    if rest:
        log.warning(f"Left out, for want of another side or a language: {_listed(rest)}.")
    return corpora


def _walk(folder: Path) -> Iterator[Path]:
    for root, folders, names in os.walk(folder):
        # Links that an earlier config got, and what its runs made, are no further corpora.
        folders[:] = sorted(
            name
            for name in folders
            if not name.startswith(".")
            and not name.endswith("-links")
            and not Path(root, name, "summary.json").exists()
        )
        paths = (Path(root, name) for name in sorted(names) if not name.startswith("."))
        yield from filter(Path.is_file, paths)


def _role_in(name: str) -> str | None:
    words = set(re.findall("[a-z]+", name.lower()))
    fitting = (role for role, marks in _ROLE_WORDS.items() if not words.isdisjoint(marks))
    return None if "train" in words else next(fitting, None)


def _language_of(path: Path, given: Sequence[str]) -> str | None:
    found = [code for _, _, code in languages.in_name(path.name, given)]
    return found[-1] if found else languages.stated_by(path.parent.name, given)


def _sides_in(name: str) -> Iterator[tuple[int, int, str]]:
    for word in re.finditer("[A-Za-z]+", name):
        for marks in _SIDE_WORDS:
            if word[0].lower() in marks:
                yield word.start(), word.end(), marks[0]


def _pair(files: list[Path], role: str, given: Sequence[str]) -> tuple[list[Corpus], list[Path]]:
    """Tables, and files whose paths differ only in a language; and the files that are left."""
    # With the places of one language blanked, the two sides' paths are the same.
    groups: dict[tuple[str, ...], dict[str, Path]] = {}
    for path in files:
        name = str(path)
        places = [*languages.in_name(name, given), *_sides_in(name)]
        for start, end, mark in reversed(places):
            groups.setdefault((name[:start], name[end:]), {})[mark] = path
            groups.setdefault(("", *name.split(name[start:end])), {})[mark] = path
    corpora, left = [], dict.fromkeys(files)
    for group in groups.values():
        sides = {mark: path for mark, path in group.items() if path in left}
        if len(given) == 2 and set(sides) > set(given):
            sides = {mark: path for mark, path in sides.items() if mark in given}
        # Tables that differ so, such as en-de.tsv and en-fr.tsv, are whole corpora.
        if len(sides) < 2 or any(table_format(path.name) for path in sides.values()):
            continue
        if len(sides) > 2:
            raise UsageError(
                f"{_listed(list(sides.values()))} are in {len(sides)} languages. Say which two "
                "with --src and --trg."
            )
        if set(sides) == {"src", "trg"}:
            corpora.append(Corpus(role, (sides["src"], sides["trg"])))
        elif set(sides).isdisjoint(("src", "trg")):
            corpora.append(Corpus(role, tuple(sides.values()), tuple(sides)))
        else:
            continue
        for path in group.values():
            left.pop(path, None)
    for path in list(filter(_is_table, left)):
        corpora.append(Corpus(role, (path,), tuple(languages.in_table(path, given))))
        del left[path]
    return corpora, list(left)


def _is_table(path: Path) -> bool:
    if suffix(path.name) != "txt":
        return table_format(path.name) is not None
    # Spreadsheets save tab-separated text under this suffix.
    lines = [line for line in languages.first_text(path).split("\n") if line.strip()]
    return 2 * sum("\t" in line for line in lines) > len(lines)


def _undirected(corpus: Corpus) -> Corpus:
    """For sides that came in the alphabet's order. Their name may still say, as in `en-de`."""
    if len(corpus.paths) < 2 or not corpus.languages:
        return corpus
    path = corpus.paths[0]
    named = languages.direction_in(f"{path.parent.name}/{path.name}", corpus.languages)
    if set(named) != set(corpus.languages):
        return replace(corpus, directed=False)
    return facing(corpus, named[0])


def facing(corpus: Corpus, src: str) -> Corpus:
    """With the source's side first."""
    if corpus.languages[1:] != (src,):
        return corpus
    return replace(corpus, paths=corpus.paths[::-1], languages=corpus.languages[::-1])


def _listed(paths: Sequence[Path]) -> str:
    more = f" and {len(paths) - _MOST_NAMED} more" if len(paths) > _MOST_NAMED else ""
    return ", ".join(map(str, paths[:_MOST_NAMED])) + more


def direction(corpora: Sequence[Corpus], src: str | None, trg: str | None) -> tuple[str, str]:
    """The language pair, with what the user left out taken from the training corpora."""
    stating = [corpus for corpus in corpora if corpus.role == "train" and corpus.languages]
    stating.sort(key=lambda corpus: not corpus.directed)
    found = list(dict.fromkeys(code for corpus in stating for code in corpus.languages))
    if src and trg:
        return src, trg
    if len(found) == 2:
        first, second = found
        if (src or trg) in found:
            other = second if (src or trg) == first else first
            return src or other, trg or other
        if not src and not trg and stating[0].directed:
            return first, second
        if not src and not trg and "en" in found:
            log.warning("The names give no direction, so English is the source. --src changes it.")
            return "en", second if first == "en" else first
    states = f"The files state {', '.join(found)}" if found else "The files state no languages"
    raise UsageError(f"{states}. Say which is the source and which the target: --src and --trg.")
