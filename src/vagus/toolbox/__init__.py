"""The bundled MCP servers. Each is a module with an `Options` struct and `build(options)`."""

from typing import NamedTuple


class Bundled(NamedTuple):
    name: str
    summary: str
    extra: str | None = None  # the optional dependencies that it needs


SERVERS = {
    server.name: server
    for server in (
        Bundled("files", "Read, write, edit, list and search text files."),
        Bundled("tables", "Query CSV files and workbooks with SQL."),
        Bundled("knowledge", "Index and search documents.", "knowledge"),
        Bundled("shell", "Run commands and Python scripts in a sandbox."),
        Bundled("reports", "Make PDF, HTML and Word reports, and fill in workbooks.", "reports"),
        Bundled("mail", "Send mail over SMTP, or save a draft."),
        Bundled("web", "Read web pages as Markdown, and search the web.", "web"),
        Bundled("weather", "Weather forecasts from Open-Meteo."),
        Bundled("stocks", "Daily share prices."),
        Bundled("git", "A repository's diff and log as live resources, and a pull request prompt."),
        Bundled("gis", "Vector and raster analysis, maps and map tiles.", "gis"),
    )
}
