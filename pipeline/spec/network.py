"""How every HTTP request is made: with timeouts, and again after a passing fault."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

import requests

from mtgraph.pipeline.spec.errors import Stopped, TransientError

# Seconds to connect, and seconds of silence after that.
TIMEOUT = (10.0, 30.0)
RETRY_DELAYS = (0.5, 1.0, 2.0, 4.0, 8.0)

Result = TypeVar("Result")


class Unreachable(TransientError):
    def __init__(self, url: str, cause: str) -> None:
        super().__init__(f"{url.partition('?')[0]} did not answer properly ({cause}).")
        self.cause = cause


def request(
    method: str,
    url: str,
    handle: Callable[[requests.Response], Result],
    stop: threading.Event | None = None,
    **options: Any,
) -> Result:
    """What `handle` makes of the response.

    A server error, or a body that is cut off, stalls or is not the JSON that `handle` reads, means
    another attempt; after the last comes Unreachable.
    """
    for delay in (0.0, *RETRY_DELAYS):
        if (stop or threading.Event()).wait(delay):
            raise Stopped("Stopped while waiting for a server.")
        if hasattr(options.get("data"), "seek"):
            options["data"].seek(0)
        try:
            with requests.request(method, url, stream=True, timeout=TIMEOUT, **options) as response:
                status = response.status_code
                cause = f"HTTP {status}"
                if status not in (408, 429) and (status < 500 or status == 501):
                    return handle(response)
        except requests.RequestException as error:
            cause = type(error).__name__
    raise Unreachable(url, cause)
