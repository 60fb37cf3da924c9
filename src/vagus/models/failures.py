"""What a provider's refusal means, whether to try again, and what to tell the user."""

import math
import random
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlsplit

from vagus.models.provider import Cause, Failure

MAX_ATTEMPTS = 5
MAX_WAIT_SECONDS = 60
FIRST_WAIT_SECONDS = 0.5

_ATTEMPTS = {Cause.PASSING: MAX_ATTEMPTS, Cause.UNREACHABLE: 3, Cause.SILENT: 2}
_MAX_MESSAGE_LENGTH = 400

# Few providers give these a code of their own, and their statuses differ.
_OVERFLOW = re.compile(
    r"context[ _](length|window|size|limit)|(prompt|input) (is )?too long|maximum prompt length"
    r"|(input|prompt) token count.{0,40}exceeds|range of input length|maximum model length"
    r"|exceed(s|ed model) token limit|token limit exceeded|too many tokens"
    r"|reduce the length of the messages|request_too_large",
    re.IGNORECASE,
)
_NO_CREDIT = re.compile(r"insufficient[ _](quota|balance|credits)|credit balance", re.IGNORECASE)
_BAD_KEY = re.compile(r"api[ _]key[ _](not valid|invalid|expired)", re.IGNORECASE)
_BAD_NAME = re.compile(r"model[ _]not[ _](found|exist)|(not a valid|invalid) model", re.IGNORECASE)
_RETRY_DELAY = re.compile(r"retryDelay\W+(\d+(?:\.\d+)?)s")  # Gemini's is in the body


def refusal(status: int, body: Any, headers: Mapping[str, str]) -> Failure:
    """The meaning of an HTTP error. `body` is its decoded JSON, or else its text."""
    whole = str(body)[:10_000]
    message = f"{_message(body) or 'no reason given'} (HTTP {status})"
    return Failure(_cause(status, whole), message, _retry_after(headers, whole))


def wait_before_retry(failure: Failure, attempt: int) -> float | None:
    """Seconds to wait after the attempt of this number, or None to give up."""
    if attempt >= _ATTEMPTS.get(failure.cause, 1):
        return None
    if failure.retry_after is None:
        return FIRST_WAIT_SECONDS * 2.0 ** (attempt - 1) * random.uniform(0.75, 1)
    return failure.retry_after if failure.retry_after <= MAX_WAIT_SECONDS else None


def explained(failure: Failure, url: str, key_variable: str | None) -> str:
    """One line: the cause, then the fix."""
    address = urlsplit(url)  # shown without what may be secret
    url = f"{address.scheme}://{address.netloc.rpartition('@')[2]}{address.path.rstrip('/')}"
    said = " ".join(str(failure).split()).rstrip(".")
    match failure.cause:
        case Cause.KEY:
            where = f'{key_variable} or "apiKey"' if key_variable else '"apiKey"'
            return f"{url} refused the API key: {said}. Check {where}."
        case Cause.NAME:
            return f'not found at {url}: {said}. Check the model\'s name and "baseUrl".'
        case Cause.UNREACHABLE:
            return f'cannot reach {url}: {said}. Check the network, the server and "baseUrl".'
        case Cause.SILENT:
            return f'{said}. If the model is just slow, raise "timeout" in its "settings".'
        case Cause.OVERFLOW:
            return f'the request is too long: {said}. Set "contextTokens" to its real window.'
        case Cause.PASSING if failure.retry_after:
            return f"{said}. Try again in {math.ceil(failure.retry_after)} s."
        case Cause.PASSING:
            return f"{said}. Try again later."
        case _ if re.search(r"not support (tool|function)|tool-call-parser|--jinja", said):
            return f'{said}. Set "toolCalling": "prompted" for this model.'
        case _:
            return f"{said}."


def _cause(status: int, body: str) -> Cause:
    if status == 402 or _NO_CREDIT.search(body):
        return Cause.FINAL
    if status == 429:
        return Cause.PASSING
    if status == 413 or _OVERFLOW.search(body):
        return Cause.OVERFLOW
    if status == 401 or _BAD_KEY.search(body):
        return Cause.KEY
    # OpenRouter answers 404, and llama.cpp 500, where the model takes no images.
    if status in (404, 500) and "image input" in body:
        return Cause.REJECTED
    if status == 404 or _BAD_NAME.search(body):
        return Cause.NAME
    if status in (408, 409) or (status >= 500 and status != 501):
        return Cause.PASSING
    return Cause.REJECTED if status in (400, 415, 422) else Cause.FINAL


def _message(body: Any) -> str:
    while isinstance(body, dict | list) and body:
        if isinstance(body, list):
            body = body[0]
        elif inner := body.get("error") or body.get("message") or body.get("detail"):
            body = body["message"] if isinstance(inner, str) and body.get("message") else inner
        else:
            break
    return str(body or "")[:_MAX_MESSAGE_LENGTH].rstrip(". \n")


def _retry_after(headers: Mapping[str, str], body: str) -> float | None:
    delay = _RETRY_DELAY.search(body)
    value = headers.get("retry-after", delay[1] if delay else "")
    if re.fullmatch(r"\d{1,9}(\.\d+)?", value):
        return float(value)
    with suppress(ValueError, OverflowError):
        return max(0, parsedate_to_datetime(value).timestamp() - time.time())
    return None
