"""Copy a command's results into the user's folder, without touching a file that is not ours."""

import os
import shutil
from collections.abc import Collection, Iterable
from pathlib import Path

from mtgraph.pipeline.io.files import copy_file, file_sha256, write_json
from mtgraph.pipeline.spec.artifacts import MANIFEST
from mtgraph.pipeline.spec.documents import load_json
from mtgraph.pipeline.spec.errors import UsageError

FORMAT = 1
# The hashes of the files that were put there. Gold labels have the names of predictions.
RECEIPT = ".mtgraph.json"

Files = dict[str, Path]


def files_in(folder: Path, prefix: str = "", names: Collection[str] | None = None) -> Files:
    found = {p.relative_to(folder).as_posix(): p for p in folder.rglob("*") if p.is_file()}
    return {prefix + name: path for name, path in found.items() if names is None or name in names}


def check_output(output: Path, names: Iterable[str]) -> None:
    """Whether files of these names could be written there."""
    existing = next(folder for folder in (output, *output.parents) if folder.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise UsageError(f"{existing} is not a folder to write in. Give another output folder.")
    ours = _receipt(output)
    for name in names:
        if os.path.lexists(output / name) and not _is_ours(output / name, ours):
            raise UsageError(
                f"{output / name} was not written by this command, and its name is one of the "
                "results'. Give another output folder, or move that file."
            )


def deliver(files: Files, output: Path, replaced: Iterable[str] = ()) -> None:
    """An earlier result's files of the `replaced` names go, so that no stale one stays."""
    check_output(output, files)
    ours = _receipt(output) | set(map(file_sha256, files.values()))
    write_json(output / RECEIPT, {"format": FORMAT, "sha256": sorted(ours)})
    for name in set(replaced) - files.keys():
        if _is_ours(output / name, ours):
            (output / name).unlink()
    # Manifests last, so that a folder which was left half done does not verify.
    for name in sorted(files, key=lambda name: (Path(name).name == MANIFEST, -name.count("/"))):
        copy_file(files[name], output / name)


def deliver_new(files: Files, output: Path) -> None:
    """A folder that did not exist appears whole."""
    staged = output.with_name(f".{output.name}.{os.getpid()}.partial")
    try:
        for name, path in files.items():
            copy_file(path, staged / name)
        staged.rename(output)
    finally:
        shutil.rmtree(staged, ignore_errors=True)


def _is_ours(path: Path, hashes: Collection[str]) -> bool:
    return path.is_file() and file_sha256(path) in hashes


def _receipt(output: Path) -> set[str]:
    try:
        return set(load_json((output / RECEIPT).read_bytes())["sha256"])
    except (KeyError, OSError, TypeError, ValueError):
        return set()
