"""The routes."""

import asyncio
import importlib.resources
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pydantic
from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from mtgraph.pipeline.decoding.text import TextTranslator
from mtgraph.pipeline.serving.batcher import (
    Batcher,
    EstimatorLoader,
    Overloaded,
    Sentence,
    Unloaded,
)
from mtgraph.pipeline.serving.messages import (
    Message,
    RequestOptions,
    Status,
    TranslationRequest,
    Translations,
)
from mtgraph.pipeline.spec.errors import MtgraphError
from mtgraph.pipeline.spec.inference import InferenceOptions

_ERRORS = {
    400: "The request is malformed, or sets an option that the model does not declare",
    413: "The body, or the number of inputs, is over the limit",
    429: "The queue is full. Try again shortly",
    503: "The model is unloaded. POST /reload_model loads it",
    504: "The translation took too long. Send less at once",
}


@dataclass(frozen=True)
class Limits:
    body_bytes: int = 1 << 20
    queued_inputs: int = 2000
    seconds: float = 60.0


def create_app(
    load: Callable[[], TextTranslator],
    options: InferenceOptions,
    limits: Limits,
    load_estimator: EstimatorLoader | None = None,
) -> FastAPI:
    batcher = Batcher(load, limits.queued_inputs, load_estimator)
    app = FastAPI(
        title="mtgraph",
        description=f"A body may have {limits.body_bytes:,} bytes, {limits.queued_inputs:,} inputs "
        f"may wait, and a request may take {limits.seconds:g} seconds.",
        redoc_url=None,
    )

    @app.exception_handler(HTTPException)
    async def refuse(request: Request, error: HTTPException) -> Response:
        return _json({"message": error.detail}, error.status_code, error.headers)

    @app.exception_handler(Exception)
    async def fail(request: Request, error: Exception) -> Response:
        return _json({"message": "The service failed; its log has the cause."}, 500)

    body = {"content": {"application/json": {"schema": _inlined(TranslationRequest)}}}

    @app.post(
        "/translate",
        response_model=Translations,
        responses={code: {"model": Message, "description": text} for code, text in _ERRORS.items()},
        openapi_extra={"requestBody": body | {"required": True}},
    )
    async def translate(request: Request) -> Response:
        sentences = _sentences(await _read(request, limits.body_bytes), options, limits)
        if not load_estimator and any(sentence.wants_quality for sentence in sentences):
            raise HTTPException(
                400, "options.quality: this service has no estimator. Start it with --quality."
            )
        try:
            batcher.submit(sentences)
            async with asyncio.timeout(limits.seconds):
                return _json({"tgt": [await asyncio.wrap_future(s.result) for s in sentences]})
        except Overloaded:
            raise HTTPException(429, f"{_ERRORS[429]}.", {"Retry-After": "1"}) from None
        except Unloaded:
            raise HTTPException(503, f"{_ERRORS[503]}.") from None
        except TimeoutError:
            raise HTTPException(504, f"{_ERRORS[504]}.") from None
        finally:
            for sentence in sentences:
                sentence.result.cancel()

    @app.get("/status")
    async def status() -> Status:
        return Status(status="ready" if batcher.translator else "unloaded")

    @app.get("/health", responses={503: {"model": Message}})
    async def health() -> Status:
        if not batcher.translator:
            raise HTTPException(503, f"{_ERRORS[503]}.")
        return Status(status="ready")

    @app.get("/options")
    async def declared_options() -> dict[str, Any]:
        return options.to_json()

    @app.post("/unload_model")
    async def unload_model() -> Status:
        batcher.unload()
        return Status(status="unloaded")

    @app.post("/reload_model", responses={503: {"model": Message}})
    def reload_model() -> Status:
        try:
            batcher.reload()
        except (MtgraphError, OSError) as error:
            raise HTTPException(503, str(error)) from None
        return Status(status="ready")

    @app.get("/", include_in_schema=False)
    def page() -> HTMLResponse:
        return HTMLResponse(
            importlib.resources.files(__package__).joinpath("page.html").read_bytes()
        )

    return app


def _json(content: Any, status: int = 200, headers: Any = None) -> Response:
    return Response(json.dumps(content), status, headers, "application/json")


async def _read(request: Request, limit: int) -> bytes:
    too_large = HTTPException(413, f"The body is over {limit:,} bytes. Send less at once.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > limit:
                raise too_large
    except ClientDisconnect:
        raise HTTPException(400, "The body is cut off.") from None
    return bytes(body)


def _sentences(body: bytes, options: InferenceOptions, limits: Limits) -> list[Sentence]:
    try:
        request = TranslationRequest.model_validate_json(body)
    except pydantic.ValidationError as invalid:
        first = invalid.errors()[0]
        place = ".".join(map(str, first["loc"])) or "The body"
        raise HTTPException(400, f"{place}: {first['msg']}.") from None
    if len(request.src) > limits.queued_inputs:
        raise HTTPException(
            413, f"src has over {limits.queued_inputs:,} inputs. Send fewer at once."
        )
    sentences, common = [], request.options or RequestOptions.model_validate({})
    for number, source in enumerate(request.src):
        try:
            settings = tuple(sorted(options.settings(source.options or {}).items()))
        except ValueError as error:
            raise HTTPException(400, f"src.{number}.options: {error}.") from None
        start, wants_quality = source.target_prefix or "", bool(common.quality)
        sentences.append(
            Sentence(source.text, start, settings, common.max_batch_size, wants_quality)
        )
    return sentences


def _inlined(model: type[pydantic.BaseModel]) -> Any:
    """Its JSON Schema without references, which would not resolve inside an OpenAPI document."""
    schema = model.model_json_schema()
    definitions = schema.pop("$defs")

    def resolved(node: Any) -> Any:
        if isinstance(node, dict):
            if "$ref" in node:
                return resolved(definitions[node["$ref"].rpartition("/")[2]])
            return {key: resolved(value) for key, value in node.items()}
        return list(map(resolved, node)) if isinstance(node, list) else node

    return resolved(schema)
