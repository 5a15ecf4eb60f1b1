"""Fetch a URL into a file."""

import threading
from pathlib import Path

import requests

from mtgraph.pipeline.io.files import atomic_writer
from mtgraph.pipeline.spec import network
from mtgraph.pipeline.spec.errors import MtgraphError, Stopped


class Refused(MtgraphError):
    """The server answered, but not with the file."""

    def __init__(self, url: str, response: requests.Response) -> None:
        super().__init__(f"{url} answered HTTP {response.status_code}. Check the address.")
        self.status = response.status_code
        self.redirected = bool(response.history)


def download(url: str, destination: Path, stop: threading.Event | None = None) -> None:
    """Follows redirects and undoes a content encoding. A partial file never remains."""

    def save(response: requests.Response) -> None:
        if response.status_code != requests.codes.ok:
            raise Refused(url, response)
        with atomic_writer(destination) as stream:
            for chunk in response.iter_content(1 << 16):
                if stop and stop.is_set():
                    raise Stopped("Stopped during a download.")
                stream.write(chunk)

    network.request("GET", url, save, stop)
