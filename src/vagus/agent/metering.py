"""Counts each request that a run makes of a model, and holds its caller to their budgets."""

from collections.abc import Callable

from vagus.config.settings import Config
from vagus.errors import VagusError
from vagus.events import Reply
from vagus.guard.budgets import budgets_for, exhausted_budget
from vagus.guard.caller import Caller
from vagus.models.model import CompletionRequest, Model, ModelCapabilities, ignore_notice
from vagus.store.usage import UsageLedger


class OverBudget(VagusError):
    """The run has used up its steps, tokens or time, or its caller their budget."""


class MeteredModel:
    """A `Model` that charges its requests to one caller."""

    def __init__(
        self,
        model: Model,
        caller: Caller,
        ledger: UsageLedger,
        config: Callable[[], Config],
        notify: Callable[[str], None],
    ) -> None:
        self._model = model
        self._caller = caller
        self._ledger = ledger
        self._config = config
        self._notify = notify

    @property
    def name(self) -> str:
        return self._model.name

    @property
    def capabilities(self) -> ModelCapabilities:
        return self._model.capabilities

    async def reply(
        self,
        request: CompletionRequest,
        on_text: Callable[[str], None],
        on_notice: Callable[[str], None] = ignore_notice,
    ) -> Reply:
        caller = self._caller
        budgets = budgets_for(self._config(), caller)
        if budgets and (cause := await exhausted_budget(self._ledger, budgets, caller)):
            raise OverBudget(cause)
        reply = await self._model.reply(request, on_text, on_notice)
        await self._ledger.add_request(
            caller.name, caller.display, caller.groups, self.name, reply.usage
        )
        if reply.usage.cost is None and any(each.tokens is None for each in budgets):
            self._notify(f"{self.name} has no known price, so a budget in dollars cannot count it.")
        return reply

    async def close(self) -> None:
        """Do nothing: other runs share the model, and its pool closes it."""
