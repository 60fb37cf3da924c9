"""Runs the user's hooks: the commands in the config that check each call and each answer."""

import asyncio
import shlex

import msgspec

from vagus.config.hooks import Hook
from vagus.config.settings import Config
from vagus.errors import VagusError
from vagus.guard.matching import glob
from vagus.hub.hooks import CallDenied, CallHook, HookCall, Outcome
from vagus.protocol.result import Json
from vagus.runs.programs import LimitedOutput, run_program

OBJECTION = 2  # the exit status with which a hook objects
MAX_MESSAGE_BYTES = 10_000

_SENT = ("ok", "error", "unknown", "timeout", "cancelled")  # the outcomes of a call that was made


class HookFailed(VagusError):
    """A hook neither agreed nor objected: it crashed, hung or could not be started."""


class CommandHooks(CallHook):
    """The config's `beforeCall` and `afterCall` commands, as a hook on the hub."""

    def __init__(self, config: Config) -> None:
        self._config = config

    async def before_call(self, call: HookCall) -> None:
        for hook in _matching(self._config.hooks.before_call, call):
            try:
                objection = await run_hook(hook, _describe("beforeCall", call), self._config)
            except HookFailed as failure:
                objection = str(failure)
            if objection:
                raise CallDenied(objection)

    async def after_call(self, call: HookCall, outcome: Outcome) -> str | None:
        remarks = []
        for hook in _matching(self._config.hooks.after_call, call):
            if outcome.status not in _SENT:
                break
            result = {"result": outcome.result.json(), "outcome": outcome.status}
            try:
                remark = await run_hook(hook, _describe("afterCall", call) | result, self._config)
            except HookFailed as failure:
                remark = str(failure)
            remarks.append(remark)
        return "\n".join(filter(None, remarks)) or None


async def run_hook(hook: Hook, subject: Json, config: Config) -> str | None:
    """Give a hook its JSON object. Return its objection, or None if it agrees."""
    stderr, name = LimitedOutput(MAX_MESSAGE_BYTES), f"The hook `{shlex.join(hook.command)[:200]}`"
    mask = config.secrets.mask
    try:
        async with asyncio.timeout(hook.timeout_seconds):
            status = await run_program(
                hook.command,
                config.folder,
                stdin=msgspec.json.encode(subject) + b"\n",
                stdout=lambda _: None,
                stderr=stderr,
            )
    except TimeoutError:
        limit = f"{hook.timeout_seconds:g} s. Mend it, or raise its timeoutSeconds"
        raise HookFailed(mask(f"{name} timed out after {limit}.")) from None
    except (OSError, ValueError) as error:
        raise HookFailed(mask(f"{name} could not be started: {error}.")) from None
    if status not in (0, OBJECTION):
        raise HookFailed(mask(f"{name} failed with exit status {status}. {stderr.text()}".strip()))
    return str(mask(stderr.text() or f"{name} objected, and gave no reason.")) if status else None


def _matching(hooks: tuple[Hook, ...], call: HookCall) -> list[Hook]:
    return [hook for hook in hooks if call.kind == "tool" and glob(hook.tool)(call.name)]


def _describe(event: str, call: HookCall) -> Json:
    return {
        "event": event,
        "tool": call.name,
        "arguments": call.arguments,
        "caller": call.caller.name,
        "run_id": call.run_id,
    }
