"""One MCP server under supervision: started when needed, stopped when idle, restarted when it dies.

Starts and refreshes run in tasks of the server's own. So callers share them, one caller's
cancellation spoils nothing for another, and any task may close the server.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from vagus.background import BackgroundTasks, wait_first
from vagus.config.secrets import Secrets
from vagus.config.servers import ServerConfig
from vagus.errors import VagusError
from vagus.protocol.connection import Connection
from vagus.protocol.context import ClientSettings, RequestContext
from vagus.protocol.input_required import Continuation
from vagus.protocol.result import Json, Result
from vagus.protocol.revisions import HEADER_MISMATCH, NEWEST, object_at
from vagus.protocol.wire.errors import (
    ConnectionLost,
    Disconnected,
    NotSent,
    OutcomeUnknown,
    RpcError,
    TimedOut,
    TotalTimeExceeded,
    rpc_error_in,
)
from vagus.protocol.wire.peer import Peer
from vagus.sources.breaker import OPENS_AT, STEADY_SECONDS, CircuitBreaker
from vagus.sources.cache import CachedListing, ListingCache, NoCache
from vagus.sources.connector import Connector, roots_for
from vagus.sources.listing import CAPABILITIES, Refresher, changed_lists
from vagus.sources.log import ServerLog
from vagus.sources.login.state import OwnAccount, RedirectHandler
from vagus.sources.playwright import with_launch_advice
from vagus.sources.source import Health, Listener, Listing


class McpSource:
    """The `Source` for one MCP server, local or remote.

    With `visit`, a call that needs more OAuth scopes takes the user to the login page, and then
    goes on. With `account`, it serves one gateway caller, and never has this machine's login.
    """

    def __init__(
        self,
        config: ServerConfig,
        *,
        protected: Sequence[Path] = (),
        secrets: Secrets | None = None,
        capabilities: Json | None = None,
        roots: Sequence[Path] = (),
        visit: RedirectHandler | None = None,
        account: OwnAccount | None = None,
    ) -> None:
        self.config = config
        self._secrets = secrets or Secrets()
        self._log = ServerLog(config.name, self._secrets)
        client = ClientSettings(
            capabilities=capabilities or {},
            roots=roots_for(config, roots),
            idle_seconds=config.timeout_seconds,
            max_seconds=config.max_seconds,
            on_notification=self._on_notification,
            log=self._log.write,
        )
        self._connector = Connector(
            config, client, protected, self._secrets, self._log, visit, account
        )
        self._cache = ListingCache(config, client.declared_capabilities(), self._secrets)
        if account:  # what a server lists for one caller is nobody else's to see
            self._cache = NoCache(config, {}, self._secrets)
        self._breaker = CircuitBreaker()
        self._health = Health(state="idle")
        self._background = BackgroundTasks()
        self._lists = Refresher(self._background, self._on_listing, self._drop_connection)
        self._cache_loaded = False
        self._listeners: list[Listener] = []
        self._subscribers: Counter[str] = Counter()
        self._connection: Connection | None = None
        self._previous_peer: Peer[RequestContext | None] | None = None
        self._starting: asyncio.Task[Connection] | None = None
        self._in_flight = 0
        self._used_at = 0.0
        self._closed = False

    # The source

    def health(self) -> Health:
        return self._health

    def listen(self, listener: Listener) -> None:
        self._listeners.append(listener)

    def log_tail(self) -> str:
        return self._log.tail

    async def listing(self, *, fresh: bool = False) -> Listing:
        self._load_cache()
        if fresh and self._connection:
            self._used_at = time.monotonic()
            self._lists.invalidate(self._connection, CAPABILITIES)
        await self._lists.wait_until_current()
        if self._connection:
            self._lists.invalidate_if_old(self._connection)
        elif fresh or self._lists.listing is None:
            await self._connect()
            await self._lists.wait_until_current()
        assert self._lists.listing is not None
        return self._lists.listing

    async def request(
        self, method: str, params: Json, context: RequestContext, *, repeatable: bool = False
    ) -> Result:
        self._in_flight += 1
        repeated = False
        try:
            while True:
                self._stop_if_exposed()
                connection = self._connection or await self._connect()
                began = time.monotonic()
                try:
                    result = await connection.request(method, params, context)
                except VagusError as error:
                    not_acted_on = await self._handle_failure(error, connection, began)
                    if repeated or not (
                        not_acted_on or (repeatable and isinstance(error, ConnectionLost))
                    ):
                        raise self._explain(error, connection) from None
                    repeated = True
                else:
                    self._breaker.failures = 0
                    if result.is_error and method == "tools/call":
                        return with_launch_advice(params["name"], result)
                    return result
        except NotSent as error:
            continuation = Continuation.from_state(params.get("requestState"))
            if continuation and (continuation.question or continuation.task):
                # The call that this request continues was sent.
                raise OutcomeUnknown(str(error)) from None
            raise
        finally:
            self._in_flight -= 1
            self._used_at = time.monotonic()

    async def subscribe(self, uri: str) -> bool:
        connection = self._connection or await self._connect()
        if not object_at(connection.capabilities, "resources").get("subscribe"):
            return False
        self._subscribers[uri] += 1
        try:
            await connection.watch(frozenset(self._subscribers))
        except VagusError as error:
            self._log.write(f"Vagus could not subscribe to {uri}: {error}")
            await self.unsubscribe(uri)
            return False
        return True

    async def unsubscribe(self, uri: str) -> None:
        self._subscribers -= Counter([uri])
        if self._connection:
            with suppress(VagusError):
                await self._connection.watch(frozenset(self._subscribers))

    async def close(self) -> None:
        self._closed = True
        self._connection = None
        self._health = Health(state="idle", revision=self._health.revision)
        await self._background.close()

    # Starting and stopping

    async def _connect(self) -> Connection:
        """Start the server, or wait for the start that is under way."""
        if self._closed:
            raise NotSent(self._format_failure("it was closed."))
        if self._starting is None or self._starting.done():
            if self._breaker.is_open and self._breaker.backoff_seconds():
                raise NotSent(self._format_failure(self._breaker.refusal_message()))
            self._health = Health(state="starting", failure=self._health.failure)
            self._starting = self._background.start(self._start())
        starting = self._starting
        await wait_first(starting)
        if starting.cancelled():
            raise NotSent(self._format_failure("it was closed."))
        return starting.result()

    async def _start(self) -> Connection:
        await asyncio.sleep(self._breaker.backoff_seconds())
        if self._previous_peer and self._previous_peer.close_reason:
            await self._previous_peer.close()  # its process may still hold a port or a lock
        self._load_cache()
        self._cache.mark_start()
        began = time.monotonic()
        try:
            connection = await self._open()
        except VagusError as error:
            self._cache.delete()  # or the next run would list its tools as if all were well
            self._record_failure(
                f"{error}{self._log.format_tail()}{self._connector.start_advice()}"
            )
            raise NotSent(self._health.failure) from None

        self._connection, self._previous_peer = connection, connection.link.peer
        self._used_at = time.monotonic()
        seconds = self._used_at - began
        self._health = Health(
            state="ready",
            revision=connection.revision,
            start_seconds=seconds,
            started_at=time.time() - seconds,
        )
        self._lists.invalidate(connection)  # with what it announced while it started
        for uri in self._subscribers:  # it may have changed while nobody was watching
            self._notify_listeners("notifications/resources/updated", {"uri": uri})
        return connection

    async def _open(self) -> Connection:
        seconds = self.config.start_timeout_seconds
        supervisor = None
        try:
            async with asyncio.timeout(seconds):
                connection = await self._connector.connect()
                supervisor = self._background.start(self._supervise(connection))
                with suppress(RpcError):
                    await connection.watch(frozenset(self._subscribers))
                await self._lists.read_all(connection, seconds)
                return connection
        except BaseException as error:
            if supervisor:
                await connection.link.peer.close()
            if isinstance(error, TimeoutError):
                raise NotSent(
                    f"it did not finish starting in {seconds:g} s. If it is only slow, "
                    'raise its "startTimeoutSeconds".'
                ) from None
            if isinstance(error, RpcError):
                raise NotSent(f"it refused to start: {error} (error {error.code}).") from None
            raise

    async def _supervise(self, connection: Connection) -> None:
        """Close a connection when it ends or falls idle, or when the source is closed."""
        closed, idle = connection.link.closed, self._connector.idle_seconds
        opened = time.monotonic()
        watching = self._background.start(self._watch_sandbox())
        try:
            while not closed.done():
                running = self._connection is connection
                busy = not running or self._in_flight or self._subscribers
                in_use = busy or connection.link.caller_requests()
                quiet = 0 if in_use else time.monotonic() - self._used_at
                if quiet >= idle:
                    self._connection = None
                    self._health = Health(state="idle", revision=connection.revision)
                    return
                await wait_first(closed, seconds=idle - quiet)
            if self._connection is connection and time.monotonic() - opened > STEADY_SECONDS:
                self._breaker.failures = 0
            self._drop_connection(connection, self._with_log_tail(closed.result()))
        finally:
            await connection.link.peer.close()
            watching.cancel()

    async def _watch_sandbox(self) -> None:
        if watch := self._connector.watch:
            await watch.wait()
            self._stop_if_exposed()

    def _stop_if_exposed(self) -> None:
        """Kill a sandboxed server to which a save has uncovered a file. A call starts it anew."""
        watch = self._connector.watch
        if watch and (path := watch.replaced()):
            self._log.write(
                f"Vagus stopped it, as {path} was replaced and has to be covered again."
            )
            self._connector.kill()
            self._connector.watch = self._connection = None
            self._health = Health(state="idle", revision=self._health.revision)
            if self._subscribers:
                self._background.start(self._restart())

    def _drop_connection(self, connection: Connection, cause: str) -> None:
        """Stop using a connection. The calls that it still carries may finish."""
        if self._connection is not connection:
            return
        self._connection = None
        self._record_failure(cause)
        self._background.start(self._drain_and_close(connection))
        if self._subscribers:
            self._background.start(self._restart())

    async def _drain_and_close(self, connection: Connection) -> None:
        await connection.link.drain()
        await connection.link.peer.close()

    async def _restart(self) -> None:
        """Restart a server that has subscribers, who make no calls that would do so."""
        while self._subscribers and self._connection is None:
            await asyncio.sleep(self._breaker.backoff_seconds())
            with suppress(NotSent):
                await self._connect()

    # Failures

    async def _handle_failure(
        self, error: VagusError, connection: Connection, began: float
    ) -> bool:
        """Record a failed request. Return True if the server did not act, and a retry may work."""
        if rpc_error := rpc_error_in(error):
            self._breaker.failures = 0
            if rpc_error.code == HEADER_MISMATCH and connection.revision == NEWEST:
                await self.listing(fresh=True)  # the tool's schema has changed
                return True
        elif isinstance(error, Disconnected) or connection.link.closed.done():
            self._drop_connection(connection, self._with_log_tail(error))
            return isinstance(error, Disconnected)
        elif isinstance(error, TimedOut) and began > self._breaker.failed_at:
            if self._breaker.failures + 1 < OPENS_AT:
                self._breaker.record_failure(str(error))
            else:
                self._drop_connection(connection, str(error))
        return False

    def _explain(self, error: VagusError, connection: Connection) -> VagusError:
        """Return the error for the caller, with the server's name and any advice."""
        if isinstance(error, RpcError):
            return error
        if isinstance(error, TimedOut):
            setting = "maxSeconds" if isinstance(error, TotalTimeExceeded) else "timeoutSeconds"
            return TimedOut(
                self._format_failure(f'{error} If it needs longer, raise its "{setting}".')
            )
        cause = self._with_log_tail(error) if connection.link.closed.done() else str(error)
        return (OutcomeUnknown if isinstance(error, OutcomeUnknown) else NotSent)(
            self._format_failure(cause)
        )

    def _with_log_tail(self, cause: object) -> str:
        """Add the log's end to a cause, unless it is a shared server's, with others' data in it."""
        return f"{cause}{'' if self.config.shared else self._log.format_tail()}"

    def _record_failure(self, cause: str) -> None:
        self._breaker.record_failure(cause)
        self._health = Health(state="failed", failure=self._format_failure(cause))

    def _format_failure(self, cause: str) -> str:
        return self._secrets.mask(f'server "{self.config.name}": {cause}')

    # Lists and notifications

    def _load_cache(self) -> None:
        if not self._cache_loaded and (cached := self._cache.load()):
            self._lists.listing = cached.listing
            self._connector.hint = cached.contact
        self._cache_loaded = True

    def _on_notification(self, method: str, params: Json) -> None:
        kind = method.removeprefix("notifications/").removesuffix("/list_changed")
        if kind in CAPABILITIES:
            self._lists.invalidate(self._connection, [kind])
        else:
            self._notify_listeners(method, params)

    def _on_listing(self, old: Listing | None, new: Listing) -> None:
        if self._connector.hint and (new is not old or self._connection is None):
            self._cache.save(CachedListing(self._connector.hint, new))
        for kind in changed_lists(old, new) if old else ():
            self._notify_listeners(f"notifications/{kind}/list_changed", {})

    def _notify_listeners(self, method: str, params: Json) -> None:
        for listener in self._listeners:
            listener(method, params)
