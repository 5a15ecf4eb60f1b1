"""Run the service."""

import socket
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import uvicorn

from mtgraph.pipeline.decoding.loading import open_translator
from mtgraph.pipeline.serving.app import Limits, create_app
from mtgraph.pipeline.serving.batcher import EstimatorLoader
from mtgraph.pipeline.spec.artifacts import INFERENCE_OPTIONS
from mtgraph.pipeline.spec.errors import UsageError
from mtgraph.pipeline.spec.inference import InferenceOptions


def serve(
    model: Path,
    decoding: Mapping[str, Any],
    address: tuple[str, int],
    limits: Limits,
    on_ready: Callable[[str], None],
    estimator: Path | None = None,
) -> None:
    """With a quality `estimator`, requests can ask for its estimate of each translation."""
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
        load_estimator = _estimator_loader(estimator) if estimator else None
        app = create_app(
            lambda: open_translator([model], decoding), options, limits, load_estimator
        )
        on_ready(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/")
        uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False)).run([listener])


def _estimator_loader(folder: Path) -> EstimatorLoader:
    from mtgraph.pipeline.quality.estimation.storage import load_estimator  # Slow to import.

    return lambda: load_estimator(folder)
