"""The `web` server: pages as Markdown, and search."""
