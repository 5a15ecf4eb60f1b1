"""Addresses and paths in a config."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from requests.utils import requote_uri

# What a validated config puts before the name of a model on the Hugging Face hub.
HUB = "hf://"
# Likewise before the id of a model in the config's store.
STORED = "store://"


def is_remote(location: str) -> bool:
    return location.lower().startswith(("http://", "https://"))


def resolve(
    location: str,
    folder: Path,
    *,
    from_environment: bool = False,
    exists: Callable[[str], bool] = os.path.exists,
) -> str:
    """An http(s) address as it is, or an absolute path. Relative paths start at `folder`."""
    if "\0" in location:
        raise ValueError("a path cannot hold a NUL character")
    if is_remote(location):
        parts = urlsplit(location)
        if not parts.hostname or parts.port == 0:
            raise ValueError(f"{location} names no server")
        return location
    if location.startswith("file://"):
        location = url2pathname(urlsplit(location).path)
    elif scheme := re.match(r"[A-Za-z][\w+.-]+://", location):
        raise ValueError(f"{scheme[0]} addresses are not supported. Use https:// or a path")
    # As typed on Windows. Elsewhere a backslash may be part of a name.
    if "\\" in location and not exists(str(folder / location)):
        location = location.replace("\\", "/")
    path = os.path.expanduser(location)  # noqa: PTH111 (Path's raises for a name like ~draft)
    beside_config, beside_user = (os.path.normpath(base / path) for base in (folder, Path.cwd()))
    # Whoever sets a variable in a shell means a path from where they stand.
    if from_environment and not exists(beside_config) and exists(beside_user):
        return beside_user
    return beside_config


def to_url(location: str) -> str:
    return requote_uri(location) if is_remote(location) else Path(location).as_uri()


def local_path(url: str) -> Path | None:
    return Path(url2pathname(urlsplit(url).path)) if url.startswith("file://") else None
