"""Fetch a URL into a file."""

import threading
from pathlib import Path

import requests

from mtgraph.pipeline.io.files import atomic_writer
from mtgraph.pipeline.spec import network
from mtgraph.pipeline.spec.errors import MtgraphError, Stopped


def download(url: str, destination: Path, stop: threading.Event) -> None:
    """Try again after a server error or a broken connection. A partial file never remains."""
    for delay in (0.0, *network.RETRY_DELAYS):
        if stop.wait(delay):
            raise Stopped
        try:
            with requests.get(url, stream=True, timeout=network.TIMEOUT) as response:
                cause = f"HTTP {response.status_code}"
                if network.is_transient(response.status_code):
                    continue
                if response.status_code != requests.codes.ok:
                    raise MtgraphError(f"{url} answered {cause}. Check the address.")
                with atomic_writer(destination) as stream:
                    for chunk in response.iter_content(1 << 16):
                        if stop.is_set():
                            raise Stopped
                        stream.write(chunk)
                return
        except requests.RequestException as error:
            cause = type(error).__name__
    raise MtgraphError(
        f"{url} could not be downloaded ({cause}). Check the address and the connection, "
        "then run the same command again."
    )
