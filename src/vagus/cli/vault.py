"""`vagus vault`: the key that encrypts the secrets in the store."""

from typing import Annotated

from cyclopts import App, Parameter

from vagus.cli.common import ConfigFile
from vagus.cli.output import note
from vagus.cli.store import audited_store

vault = App(name="vault")


@vault.command
async def rotate(
    *,
    discard: Annotated[
        bool, Parameter(help="Delete what a lost key encrypted. Everyone links and signs in anew.")
    ] = False,
    config: ConfigFile = None,
) -> None:
    """Encrypt the vault with a new key: the first in VAGUS_VAULT_KEY, or else a random one."""
    async with audited_store(config, "rotate_vault_key", {"discard": discard}) as store:
        count = await store.vault.rotate(discard=discard)
    note(f"The vault has its new key. Values encrypted anew: {count}.")
