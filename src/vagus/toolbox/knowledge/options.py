"""The `options` of `knowledge` in the config."""

from typing import Annotated

from msgspec import Meta

from vagus.toolbox.frame import RootedOptions, ServerOptions


class Endpoint(ServerOptions, frozen=True, kw_only=True):
    name: str
    base_url: Annotated[str, Meta(pattern="^https?://")]
    api_key: str | None = None


class Options(RootedOptions, frozen=True, kw_only=True):
    embedding_model: str | Endpoint | bool = True  # true: the default one; false: BM25 alone
    reranker: str | None = None
    glossary: tuple[str, ...] = ()
    collections: tuple[str, ...] = ()  # the only ones that it may use
    store: Annotated[str, Meta(pattern="^postgres(ql)?://")] | None = None
