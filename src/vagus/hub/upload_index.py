"""Takes deleted uploads out of the knowledge index, which has a copy of their text."""

from collections.abc import Sequence
from pathlib import Path

from vagus.config.servers import Builtin
from vagus.errors import VagusError
from vagus.hub import bundled
from vagus.hub.catalog import Catalog
from vagus.protocol.content import error_text
from vagus.protocol.context import RequestContext
from vagus.sandbox.folders import home


async def forget_uploads(catalog: Catalog, caller: str, folders: Sequence[Path]) -> None:
    """Have each knowledge server drop what was in some of a caller's folders.

    This is a part of the deletion, not a call of the caller's, so it also works once they are
    revoked, and whatever the rules say.
    """
    context = RequestContext(owner=caller, meta={bundled.CALLER: caller})
    params = {"name": "forget", "arguments": {"paths": list(map(str, folders))}}
    for name, source in list(catalog.sources.items()):
        server = source.config.endpoint
        if not (folders and isinstance(server, Builtin) and server.name == "knowledge"):
            continue
        if not (server.options.get("store") or (home() / "knowledge").exists()):
            continue
        try:
            result = await source.request("tools/call", params, context, repeatable=True)
            cause = error_text(result) if result.is_error else ""
        except VagusError as error:
            cause = str(error)
        if cause:
            raise VagusError(
                f'The index of "{name}" may still have the text of uploads, so try again: {cause}'
            )
