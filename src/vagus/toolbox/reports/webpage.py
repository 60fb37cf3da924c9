"""Renders a `Document` as one HTML file that loads nothing and runs nothing."""

import base64
from collections.abc import Sequence
from html import escape

from vagus.toolbox import fonts
from vagus.toolbox.reports import document as parts
from vagus.toolbox.reports.document import (
    ACCENT_COLOR,
    RULE_COLOR,
    SHADE_COLOR,
    Block,
    Document,
    Span,
)

_FONTS = fonts.css_font_family(fonts.LATIN + fonts.CHINESE)
_STYLE = f"""
body {{ font: 16px/1.6 {_FONTS}; color: #1d232a; max-width: 46em; margin: 3em auto;
  padding: 0 1em; overflow-wrap: break-word }}
h1, h2, h3, h4, h5, h6, a {{ color: {ACCENT_COLOR} }}
h1 {{ border-bottom: 2px solid {ACCENT_COLOR}; padding-bottom: .2em }}
table {{ border-collapse: collapse; width: 100%; margin: 1em 0 }}
th, td {{ padding: .4em .8em; border-bottom: 1px solid {RULE_COLOR} }}
th {{ background: {ACCENT_COLOR}; color: white }}
tr:nth-child(odd), pre {{ background: {SHADE_COLOR} }}
pre {{ padding: .8em; overflow-x: auto }}
blockquote {{ margin-left: 0; padding-left: 1em; border-left: 3px solid {RULE_COLOR} }}
li > p {{ margin: .2em 0 }}
img {{ display: block; max-width: 100%; margin: 1.5em auto }}
"""
_CONTENT_SECURITY_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def render(document: Document) -> bytes:
    return f"""<!doctype html>
<html lang="{document.language}">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_CONTENT_SECURITY_POLICY}">
<title>{escape(document.title)}</title>
<style>{_STYLE}</style>
</head>
<body>
{_blocks(document.blocks)}
</body>
</html>
""".encode()


def _blocks(blocks: Sequence[Block]) -> str:
    return "\n".join(map(_block, blocks))


def _block(block: Block) -> str:
    match block:
        case parts.Heading(level, spans):
            return f"<h{level}>{_spans(spans)}</h{level}>"
        case parts.Paragraph(spans):
            return f"<p>{_spans(spans)}</p>"
        case parts.Code(text):
            return f"<pre><code>{escape(text)}</code></pre>"
        case parts.Quote(blocks):
            return f"<blockquote>{_blocks(blocks)}</blockquote>"
        case parts.ListBlock(start, items):
            inner = "".join(f"<li>{_blocks(item)}</li>" for item in items)
            return f"<ul>{inner}</ul>" if start is None else f'<ol start="{start}">{inner}</ol>'
        case parts.TableBlock(aligns, [header, *rows]):
            lines = [_row("th", header, aligns), *(_row("td", row, aligns) for row in rows)]
            return "\n".join(["<table>", *lines, "</table>"])
        case parts.Picture(image, description):
            source = f"data:image/{image.kind};base64,{base64.b64encode(image.content).decode()}"
            return f'<img src="{source}" alt="{escape(description)}">'
        case _:
            return "<hr>"


def _row(tag: str, cells: Sequence[Sequence[Span]], aligns: Sequence[str]) -> str:
    inner = "".join(
        f'<{tag} style="text-align: {align}">{_spans(cell)}</{tag}>'
        for cell, align in zip(cells, aligns, strict=True)
    )
    return f"<tr>{inner}</tr>"


def _spans(spans: Sequence[Span]) -> str:
    return "".join(map(_span, spans))


def _span(span: Span) -> str:
    text = escape(span.text).replace("\n", "<br>")
    styles = {"code": span.code, "strong": span.bold, "em": span.italic, "s": span.struck}
    for tag in filter(styles.get, styles):
        text = f"<{tag}>{text}</{tag}>"
    return f'<a href="{escape(span.link)}">{text}</a>' if span.link else text
