"""The tools of `files`. They are few and plain, so that a small model can use them."""

from contextlib import suppress
from typing import Annotated

from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.mcpserver.resolve import Resolve
from mcp_types import CallToolResult
from pydantic import BaseModel, Field

from vagus.sandbox.roots import Roots
from vagus.toolbox.changes import UNDOABLE, Written, add_undo_tool, write_with_undo
from vagus.toolbox.files import search
from vagus.toolbox.files.consent import ConsentAnswer, asking, has_consent
from vagus.toolbox.framework import RootedOptions, Server, existing_file, reply
from vagus.toolbox.locking import locked
from vagus.toolbox.text import TextFile, paginate, read_text

Options = RootedOptions


class Page(BaseModel):
    path: str
    text: str
    page: int
    pages: int


def build(options: Options) -> Server:
    server = Server("files")
    roots = options.open_roots()
    _add_read_tool(server, roots)
    _add_write_tools(server, roots)
    _add_search_tools(server, roots)
    add_undo_tool(server, roots)
    return server


def _add_read_tool(server: Server, roots: Roots) -> None:
    @server.reads(outside=False)
    def read_file(
        path: str,
        answer: Annotated[ConsentAnswer, Resolve(asking(roots, "read"))],
        page: Annotated[int, Field(ge=1)] = 1,
    ) -> Annotated[CallToolResult, Page]:
        """Read a text file."""
        target = existing_file(roots, path, consented=has_consent(answer))
        text, pages, footer = paginate(read_text(target).text, page, path)
        data = Page(path=roots.show(target), text=text, page=page, pages=pages)
        return reply(text + footer or "[The file is empty.]", data)


def _add_write_tools(server: Server, roots: Roots) -> None:
    @server.acts(outside=False, destructive=True, preview=True, meta=UNDOABLE)
    def write_file(
        path: str,
        content: str,
        answer: Annotated[ConsentAnswer, Resolve(asking(roots, "write"))],
        overwrite: bool = False,
    ) -> Annotated[CallToolResult, Written]:
        """Save text as a new file. Replaces an existing file only if overwrite is true."""
        target = roots.check(path, "write", consented=has_consent(answer))
        previous = TextFile()
        with locked(target):
            if target.is_file():
                if not overwrite:
                    raise ToolError(
                        f"{path} already exists, and was not changed. Read it, choose another "
                        "name, or pass overwrite=true if the user wants it replaced."
                    )
                with suppress(ToolError):  # a binary file has no encoding or line endings to keep
                    previous = read_text(target)
            encoded = previous.encode(previous.with_line_endings(content))
            written = write_with_undo(roots, target, encoded)
        return reply(f"Saved {written.path}.", written)

    @server.acts(outside=False, destructive=True, preview=True, meta=UNDOABLE)
    def edit_file(
        path: str,
        old_text: Annotated[str, Field(min_length=1)],
        new_text: str,
        answer: Annotated[ConsentAnswer, Resolve(asking(roots, "write"))],
        replace_all: bool = False,
    ) -> Annotated[CallToolResult, Written]:
        """Correct a file that already exists: replace old_text, copied exactly from it, with
        new_text. It cannot make a new file.
        """
        target = roots.check(path, "write", consented=has_consent(answer))
        with locked(target):
            advice = "To make it, use write_file."
            file = read_text(
                existing_file(roots, path, consented=has_consent(answer), advice=advice)
            )
            old = old_text if old_text in file.text else file.with_line_endings(old_text)
            count = file.text.count(old)
            if count == 0:
                raise ToolError(f"old_text is not in {path}. Read the file and copy it exactly.")
            if count > 1 and not replace_all:
                raise ToolError(
                    f"old_text is in {path} {count} times. Include more of the text around it, "
                    "or pass replace_all=true."
                )
            edited = file.text.replace(old, file.with_line_endings(new_text))
            written = write_with_undo(roots, target, file.encode(edited))
        return reply(f"Edited {written.path}.", written)


def _add_search_tools(server: Server, roots: Roots) -> None:
    @server.reads(outside=False)
    def list_files(
        path: str = ".", pattern: str = "*"
    ) -> Annotated[CallToolResult, search.Listing]:
        """List the files in a folder and its subfolders."""
        listing = search.list_paths(roots, path, pattern)
        lines = listing.paths or [f"Nothing in {path} has a name like {pattern}"]
        more = [] if listing.complete else ["[There are more. Name a subfolder or a pattern.]"]
        return reply("\n".join(lines + more), listing)

    @server.reads(outside=False)
    def search_files(
        text: Annotated[str, Field(min_length=1, max_length=1000)], path: str = "."
    ) -> Annotated[CallToolResult, search.Matches]:
        """Find which files contain a word or phrase, and show those lines."""
        found = search.search(roots, path, text)
        lines = [
            f"{match.path}:{match.line}{f' (page {match.page})' * (match.page > 1)}: {match.text}"
            for match in found.matches
        ] or [f"No file contains {text!r}. Read the likeliest file, or try another word."]
        more = [] if found.complete else ["[The search stopped early. Narrow the text or path.]"]
        return reply("\n".join(lines + more), found)
