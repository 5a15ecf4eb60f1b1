"""The bodies of requests and answers."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

LONGEST_TEXT = 20_000
LONGEST_PREFIX = 500


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Source(_Strict):
    text: str = Field(max_length=LONGEST_TEXT)
    options: dict[str, Any] | None = Field(None, description="Those that GET /options declares")
    target_prefix: str | None = Field(None, max_length=LONGEST_PREFIX)


class RequestOptions(_Strict):
    max_batch_size: int | None = Field(None, ge=1)


class TranslationRequest(_Strict):
    src: list[Source]
    options: RequestOptions | None = None


class Translation(BaseModel):
    text: str
    score: float


class Translations(BaseModel):
    tgt: list[list[Translation]] = Field(description="For each input, its best translation first")


class Status(BaseModel):
    status: str


class Message(BaseModel):
    message: str
