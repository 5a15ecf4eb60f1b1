"""Run the service."""

import socket
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import uvicorn

from mtgraph.pipeline.decoding.loading import open_translator
from mtgraph.pipeline.serving.app import Limits, create_app
from mtgraph.pipeline.spec.artifacts import INFERENCE_OPTIONS
from mtgraph.pipeline.spec.errors import UsageError
from mtgraph.pipeline.spec.inference import InferenceOptions


def serve(
    model: Path,
    decoding: Mapping[str, Any],
    address: tuple[str, int],
    limits: Limits,
    on_ready: Callable[[str], None],
) -> None:
    host, port = address
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server(address, family=family, backlog=1024)
    except (OSError, OverflowError) as error:
        raise UsageError(
            f"Cannot listen on {host}, port {port} ({error}). Choose another."
        ) from None
    with listener:
        # Accepted sockets inherit this. Without it, an answer's body waits 40 ms behind its head.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        declared = model / INFERENCE_OPTIONS
        options = (
            InferenceOptions.read(declared) if declared.is_file() else InferenceOptions.default()
        )
        app = create_app(lambda: open_translator([model], decoding), options, limits)
        on_ready(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/")
        uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False)).run([listener])
