"""The `model` section."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from vagus.config.section import Section


class ModelConfig(Section, frozen=True, kw_only=True):
    name: str = "local"  # PROVIDER:NAME, or "local" for the embedded model
    base_url: str | None = None  # another address for the provider
    api_key: str | None = None  # by default, from the provider's usual variable
    # "prompted" puts the tools in the prompt, for a model with no function calling.
    tool_calling: Literal["native", "prompted"] = "native"
    # The window that the history is kept within; by default, the published one.
    context_tokens: Annotated[int, Meta(gt=0)] | None = None
    vision: bool | None = None  # whether it takes images; by default, what its provider suggests
    settings: dict[str, Any] | None = None  # passed to the provider: temperature, max_tokens, ...

    @property
    def provider(self) -> str:
        return self.name.partition(":")[0].strip().lower()
