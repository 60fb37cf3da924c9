"""Stores each tool's definition as last seen or accepted, so that a change can be shown."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct

from vagus.store.database import Database, Transaction, execute, storable, to_json


class Definition(Struct, frozen=True):
    """A tool's stored definition, with the fingerprint that identifies this version of it."""

    name: str
    fingerprint: str
    body: dict[str, Any]
    accepted: bool  # by a person, and not merely seen


class Definitions:
    """The table of tool definitions."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def load(self, server: str) -> dict[str, Definition]:
        """Return a server's stored definitions, by tool name."""
        statement = (
            "SELECT name, fingerprint, definition, accepted FROM definitions WHERE server = ?"
        )
        rows = await execute(self._database, "look", statement, server)
        return {
            name: Definition(name, fingerprint, msgspec.json.decode(body), bool(accepted))
            for name, fingerprint, body, accepted in rows
        }

    async def save(self, server: str, definitions: Sequence[Definition]) -> None:
        """Save definitions, and delete the approvals given for other versions of these tools."""
        rows = [
            (server, storable(each.name), each.fingerprint, to_json(each.body), int(each.accepted))
            for each in definitions
        ]

        def write(transaction: Transaction) -> None:
            transaction.execute_many(
                "INSERT INTO definitions (server, name, fingerprint, definition, accepted)"
                " VALUES (?, ?, ?, ?, ?) ON CONFLICT (server, name) DO UPDATE SET"
                " fingerprint = excluded.fingerprint, definition = excluded.definition,"
                " accepted = excluded.accepted",
                rows,
            )
            transaction.execute_many(
                "DELETE FROM approvals"
                " WHERE kind = 'tool' AND server = ? AND name = ? AND fingerprint <> ?",
                [row[:3] for row in rows],
            )

        await self._database.run("write", write)
