"""Regenerates `sqlite.sql` from the migrations."""

from vagus.store.migrations import SQLITE_SCRIPT, render_sqlite_script

SQLITE_SCRIPT.write_text(render_sqlite_script(), encoding="utf-8")
