"""Ask a folder or a server which files a pretrained model has. Each question is asked once."""

from pathlib import Path
from typing import Protocol
from urllib.parse import quote, urlsplit

import requests

from mtgraph.config.locations import is_remote, to_url
from mtgraph.pipeline.spec import network
from mtgraph.pipeline.spec.errors import UsageError

# S3 and GCS answer 403 for an absent object where the bucket cannot be listed. A Taskcluster
# queue answers 410 for an expired artifact and 424 for one that was never made.
_ABSENT = (403, 404, 410, 424)
_HEAD_REFUSED = (400, 401, 403, 405, 501)
_EMPTY_FILE = 416
_LARGEST_READ = 4 << 20


class ModelSource(Protocol):
    is_local: bool

    def url(self, name: str) -> str: ...

    def exists(self, name: str) -> bool: ...

    def read(self, name: str) -> bytes | None:
        """A small file's content, or None if it is absent."""

    def describe(self, name: str) -> str:
        """Where a file was looked for, and what came of it."""


def open_source(location: str) -> ModelSource:
    return _Server(location) if is_remote(location) else _Folder(Path(location))


class _Folder:
    is_local = True

    def __init__(self, path: Path) -> None:
        self._path = path

    def url(self, name: str) -> str:
        return (self._path / name).as_uri()

    def exists(self, name: str) -> bool:
        return (self._path / name).is_file()

    def read(self, name: str) -> bytes | None:
        return (self._path / name).read_bytes() if self.exists(name) else None

    def describe(self, name: str) -> str:
        return str(self._path / name)


class _Server:
    is_local = False

    def __init__(self, address: str) -> None:
        self._address = urlsplit(to_url(address))
        self._statuses: dict[str, int] = {}
        self._contents: dict[str, bytes | None] = {}

    def url(self, name: str) -> str:
        # The query stays at the end: it may be what grants access.
        path = f"{self._address.path.rstrip('/')}/{quote(name)}"
        return self._address._replace(path=path, fragment="").geturl()

    def exists(self, name: str) -> bool:
        if name not in self._statuses:
            self._request("HEAD", name)
            if self._statuses[name] in _HEAD_REFUSED:
                self._request("GET", name, first_byte=True)
        return self._is_present(name)

    def read(self, name: str) -> bytes | None:
        if name not in self._contents:
            content = self._request("GET", name)
            self._contents[name] = content if self._is_present(name) else None
        return self._contents[name]

    def describe(self, name: str) -> str:
        status = self._statuses.get(name)
        return f"{self.url(name)} (HTTP {status})" if status else self.url(name)

    def _is_present(self, name: str) -> bool:
        status = self._statuses[name]
        if 200 <= status < 300 or status == _EMPTY_FILE:
            return True
        if status in _ABSENT:
            return False
        raise self._unanswered(name, f"HTTP {status}")

    def _request(self, method: str, name: str, *, first_byte: bool = False) -> bytes:
        def handle(response: requests.Response) -> bytes:
            content = b"" if first_byte else _read_start(response)
            self._statuses[name] = response.status_code
            return content

        headers = {"Range": "bytes=0-0"} if first_byte else {}
        try:
            return network.request(method, self.url(name), handle, headers=headers)
        except network.Unreachable as error:
            raise self._unanswered(name, error.cause) from None

    def _unanswered(self, name: str, cause: str) -> UsageError:
        return UsageError(
            f"Could not learn whether {self.url(name)} exists ({cause}). Check the address and "
            "try again, or set `vocab: joint` or `vocab: split` on the model to ask nothing."
        )


def _read_start(response: requests.Response) -> bytes:
    content = b""
    for chunk in response.iter_content(1 << 16):
        content += chunk
        if len(content) > _LARGEST_READ:
            break
    return content
