"""The `model` section."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from vagus.config.section import Section


class ModelConfig(Section, frozen=True, kw_only=True):
    name: str = "local"
    base_url: str | None = None
    api_key: str | None = None
    tool_calling: Literal["native", "prompted"] = "native"
    context_tokens: Annotated[int, Meta(gt=0)] | None = None
    vision: bool | None = None  # whether it takes images; by default, what its provider suggests
    settings: dict[str, Any] | None = None  # passed to the provider: temperature, max_tokens, ...
