"""Records a run as a macro, and tests it."""

from msgspec.structs import replace

from vagus.agent.state import RunState
from vagus.errors import ConfigError, VagusError
from vagus.runs.recording.program import RESERVED
from vagus.runs.recording.steps import RecordedCall, RecordingChoices, recorded_calls, task_of
from vagus.runs.recording.trial import try_macro
from vagus.runs.recording.writer import MacroWriter, Recording


def calls_to_record(
    run_id: str, state: RunState, choices: RecordingChoices
) -> tuple[list[RecordedCall], list[str]]:
    """Return a run's calls and notes on those left out, or raise if the choices do not fit them."""
    calls, undone = recorded_calls(state)
    if not calls or (undone and all(call.reads for call in calls)):
        cause = f": {', '.join(undone)} was undone" if undone else ""
        raise ConfigError(f"Run {run_id} has no successful call to record{cause}.")
    for name, value in choices.parameters.items():
        if not name.isidentifier() or name in RESERVED or not value:
            raise ConfigError(f'"{name}" cannot be a parameter. Give a plain name and its value.')
    if unknown := choices.model_steps - {name for call in calls for name in call.arguments}:
        raise ConfigError(f"No call of run {run_id} has the argument {', '.join(sorted(unknown))}.")
    if unknown := frozenset(choices.places) - set(choices.parameters):
        raise ConfigError(f"{min(unknown)} is no parameter. Add --param {min(unknown)}=VALUE.")
    if not all(text.strip() for text in choices.keep):
        raise ConfigError("The text to keep is empty.")
    return calls, [f"A call to {tool} is left out, as it was undone." for tool in undone]


async def record_macro(
    run_id: str, state: RunState, choices: RecordingChoices, *, test: bool = True
) -> Recording:
    """Write a macro that repeats a run's calls, and test it.

    An argument that fails the test is kept as recorded, behind a check that stops a replay whose
    data differ.
    """
    calls, notes = calls_to_record(run_id, state, choices)
    task = task_of(state)
    while True:
        recording = MacroWriter(calls, task, choices).write(run_id)
        user = f"{task}\n{choices.instructions}"
        failures = await try_macro(recording.code, calls, user, choices) if test else []
        if not failures:
            return replace(recording, notes=[*notes, *recording.notes])
        frozen = {
            (each.call, name)
            for each in failures
            for name in ([each.argument] if each.argument else calls[each.call].arguments)
        }
        if frozen <= choices.frozen:
            # A value is worked out ahead of its call, so the fault may be in any later one.
            later = list(enumerate(calls))[failures[0].call :]
            frozen = {(index, name) for index, call in later for name in call.arguments}
        if frozen <= choices.frozen or any(call.in_browser for call in calls[failures[0].call :]):
            raise VagusError(
                f"The macro failed its test at {calls[failures[0].call].tool}, and is not saved: "
                f"{failures[0].problem}\nTo have the model write it, add --write."
            )
        choices = replace(choices, frozen=choices.frozen | frozen)
