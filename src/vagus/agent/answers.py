"""An answer that must be JSON of a given shape."""

import re
from itertools import islice

import jsonschema_rs
import msgspec

from vagus.protocol.result import Json

_FENCED = re.compile(r"```(?:json)?\s*\n(.*)\n\s*```", re.DOTALL)


def json_answer(schema: Json, text: str) -> str:
    """The JSON in a reply, or a ValueError that tells the model what to mend."""
    fenced = None if text.lstrip().startswith(("{", "[", '"')) else _FENCED.search(text)
    answer = (fenced[1] if fenced else text).strip()
    try:
        value = msgspec.json.decode(answer)
    except (msgspec.DecodeError, RecursionError):
        shape = msgspec.json.encode(schema).decode()
        raise ValueError(f"The answer must be only JSON, of this schema: {shape}") from None
    errors = islice(jsonschema_rs.validator_for(schema, offline=True).iter_errors(value), 5)
    if problems := [f"/{'/'.join(map(str, e.instance_path))}: {e.message[-300:]}" for e in errors]:
        raise ValueError(f"The answer does not fit its schema: {'; '.join(problems)}")
    return answer
