"""The gateway's log: one JSON object a line on stderr, with the config's secrets masked."""

import json
import logging
from datetime import UTC, datetime

from vagus.config.secrets import Secrets


class JsonFormatter(logging.Formatter):
    """Formats a log record as one line of JSON. Set `secrets` once the config is loaded."""

    def __init__(self) -> None:
        super().__init__()
        self.secrets = Secrets()

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            "server": getattr(record, "server", None),
            "error": record.exc_info and self.formatException(record.exc_info),
        }
        return json.dumps(self.secrets.mask({key: each for key, each in line.items() if each}))


def start_logging() -> JsonFormatter:
    """Send all logging to stderr as JSON, and return the formatter."""
    handler, formatter = logging.StreamHandler(), JsonFormatter()
    handler.setFormatter(formatter)
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("vagus").setLevel(logging.INFO)
    return formatter
