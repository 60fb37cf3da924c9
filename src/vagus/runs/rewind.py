"""Takes a run back to before one of its turns, and previews that and a whole undo.

A rewind removes nothing from the journal. It adds a `rewound` event, after which the model no
longer sees those turns, and then undoes their calls as `vagus undo` does.
"""

from msgspec import Struct

from vagus.agent.calls import effects_of
from vagus.agent.state import RunState
from vagus.errors import ConfigError
from vagus.hub.catalog import Catalog
from vagus.hub.undo import UndoReport, rehearse
from vagus.wording import counted


class UndoPreview(Struct, frozen=True):
    """What an undo or a rewind would do. It is false if it would take nothing back."""

    report: UndoReport
    turns: int = 0  # how many would leave the conversation

    def __bool__(self) -> bool:
        return bool(self.turns or self.report.undone or self.report.failed)

    def __str__(self) -> str:
        calls = self.report.describe("Would be undone", "Cannot be undone")
        if not self.turns:
            return calls
        turns = counted(self.turns, "turn")
        return f"The conversation would lose {turns}.\n{calls}"


def require_turn(state: RunState, turn: int) -> None:
    """Raise unless the conversation has this turn."""
    if not state.turn_starts:
        raise ConfigError("There is no turn to rewind to.")
    if not 1 <= turn <= len(state.turn_starts):
        raise ConfigError(f"There is no turn {turn}. Choose from 1 to {len(state.turn_starts)}.")


async def preview(
    catalog: Catalog, run_id: str, caller: str, state: RunState, turn: int | None
) -> UndoPreview:
    """Work out what rewinding to before `turn`, or with None a whole undo, would take back."""
    if turn is None:
        return UndoPreview(await rehearse(catalog, effects_of(state.sent), run_id, caller))
    require_turn(state, turn)
    effects = effects_of(state.sent[state.turn_starts[turn - 1].sent :])
    report = await rehearse(catalog, effects, run_id, caller)
    return UndoPreview(report, len(state.turn_starts) - turn + 1)
