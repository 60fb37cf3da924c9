"""A keyring in a JSON file in the Vagus home, which several processes can share."""

import json
import os
from pathlib import Path

from keyring.backend import KeyringBackend


class FileKeyring(KeyringBackend):
    priority = 0

    @property
    def _path(self):
        return Path(os.environ["VAGUS_HOME"], "test-keyring.json")

    def _read(self):
        return json.loads(self._path.read_text()) if self._path.exists() else {}

    def get_password(self, service, username):
        return self._read().get(f"{service}/{username}")

    def set_password(self, service, username, password):
        self._path.write_text(json.dumps(self._read() | {f"{service}/{username}": password}))
