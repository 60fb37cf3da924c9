"""The bundled MCP servers, each of which runs as its own process.

A server is a module (or a package's `server.py`) with an `Options` struct and a `build(options)`
function. Start reading at `launch.py` and `framework.py`, then `files/server.py` for an example.
"""

from typing import NamedTuple


class BundledServer(NamedTuple):
    """A bundled server's name and summary, available without importing the server."""

    name: str
    summary: str
    extra: str | None = None  # the optional dependencies that it needs


SERVERS = {
    server.name: server
    for server in (
        BundledServer("files", "Read, write, edit, list and search text files."),
        BundledServer("tables", "Query CSV files and workbooks with SQL."),
        BundledServer("knowledge", "Index and search documents.", "knowledge"),
        BundledServer("shell", "Run commands and Python scripts in a sandbox."),
        BundledServer(
            "reports", "Make PDF, HTML and Word reports, and fill in workbooks.", "reports"
        ),
        BundledServer("mail", "Send mail over SMTP, or save a draft."),
        BundledServer("web", "Read web pages as Markdown, and search the web.", "web"),
        BundledServer("weather", "Weather forecasts from Open-Meteo."),
        BundledServer("stocks", "Daily share prices."),
        BundledServer(
            "git", "A repository's diff and log as live resources, and a pull request prompt."
        ),
        BundledServer("publish", "Put a folder live: on this machine, a Git branch or a host."),
        BundledServer("desktop", "See, click and type in programs that have no API.", "desktop"),
        BundledServer("gis", "Vector and raster analysis, maps and map tiles.", "gis"),
        BundledServer("qgis", "Find and run the Processing algorithms of an installed QGIS."),
    )
}
