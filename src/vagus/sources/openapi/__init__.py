"""An HTTP service as a source of tools, from its OpenAPI document. Start at `source`.

`description` loads the document, `operations` and `tools` say what it offers, and `requests` and
`responses` turn a call into HTTP and back.
"""

from vagus.sources.openapi.source import OpenApiSource

__all__ = ["OpenApiSource"]
