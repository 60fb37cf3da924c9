"""The people of `working_day`: what their clients do, and what they see."""

import asyncio
import itertools
import math
import random
import time
from collections import Counter, defaultdict

import aiohttp

from tests.support.gateway import Client, eventually
from tests.support.issuer import OAuthClient
from tests.support.mailboxes import KEY_PREFIX, link

GRACE_SECONDS = 2  # within which a revocation has to take effect


class Refused(Exception):
    """A request had no result."""


class Office:
    """The deployment, and all that its people have seen of it."""

    def __init__(self, url, replicas, http, issuer, servers, admin, refresh_seconds):
        self.url, self.replicas, self.alive = url, replicas, list(replicas)
        self.http, self.issuer, self.servers, self.admin = http, issuer, servers, admin
        self.refresh_seconds = refresh_seconds
        self.oauth = OAuthClient(http, url)
        self.tags = itertools.count()
        self.latencies = defaultdict(list)
        self.counts, self.errors = Counter(), Counter()
        self.held = set()  # the caller and tag of each call that waited for the admin
        self.revoked = {}  # when the admin was told that it was done, by name
        self.lags = {}  # from then to the last call, result or open stream, by name
        self.killed_at = self.settled_at = math.inf

    def owner_at(self, server, name):
        return "company" if self.servers[server].get("shared") else name

    def kill(self, replica, settling_seconds):
        self.alive.remove(replica)
        self.killed_at = time.time()
        self.settled_at = self.killed_at + settling_seconds
        replica.kill()

    def note_activity(self, name, moment):
        if name in self.revoked:
            self.lags[name] = max(self.lags.get(name, 0), moment - self.revoked[name])

    async def api(self, token, method, path, body=None, url=None):
        headers = {"Authorization": f"Bearer {token}"}
        address = f"{url or self.url}/v1/{path}"
        async with self.http.request(method, address, headers=headers, json=body) as response:
            if response.status != 200:
                raise Refused(f"{response.status} {await response.text()}")
            return await response.json()

    async def as_admin(self, method, path, body=None):
        """At the replica that stays, so that the other has to learn of it."""
        return await self.api(self.admin, method, path, body, self.replicas[-1].url)

    async def approval_of(self, tag):
        listed = (await self.as_admin("GET", "approvals"))["approvals"]
        return next((each["id"] for each in listed if each["arguments"].get("tag") == tag), None)


class Person:
    """Half sign in at the gateway, and half bring the issuer's JWTs. Half have sessions."""

    def __init__(self, office, number, accounts, seed):
        self.office, self.name = office, f"person{number}"
        self._chance = random.Random(seed)
        self._signs_in, self._era = number % 2, "new" if number % 4 < 2 else "old"
        own = [name for name, entry in office.servers.items() if not entry.get("shared")]
        self._linked = self._chance.sample(own, min(accounts, len(own)))
        self._unlinked = [name for name in own if name not in self._linked]
        self._usable = [name for name in office.servers if name not in self._unlinked]
        self._client = Client(office.http, f"{office.url}/mcp", self._era, {})
        self._tokens = None
        self._may_have_lost_tokens = False  # a refresh got no reply
        self._is_leaving = False

    async def arrive(self):
        office = self.office
        office.issuer.people[self.name] = {"groups": []}
        await self._renew()
        for server in self._linked:
            if office.servers[server].get("ownKey"):
                body = {"key": f"{KEY_PREFIX}{self.name}"}
                await office.api(self._token, "PUT", f"accounts/{server}/key", body)
            else:
                await link(office.url, self._token, self.name, server)
        await self._connect()
        await self._client.names()

    async def work(self, end, pause):
        kinds = {
            "calls": (self._call, 78),
            "calls at either replica": (self._call_anywhere, 8),
            "calls with no account": (self._call_unlinked, 3),
            "lists": (self._list, 3),
            "API calls": (self._call_api, 5),
            "runs": (self._run, 3),
        }
        weights = [weight for _, weight in kinds.values()]
        while True:
            await asyncio.sleep(min(self._chance.expovariate(1 / pause), end - time.time()))
            if time.time() >= end:
                return
            if time.time() > self._renew_at:
                await self._attempt("token refreshes", self._renew)
            (kind,) = self._chance.choices(list(kinds), weights)
            await self._attempt(kind, kinds[kind][0])

    async def hold_a_call(self):
        """Returns the task of a call that waits for the admin, once the admin can see it."""
        server, arguments = self._pick()
        client = Client(self.office.http, self._client.url, "new", self._client.headers)
        task = asyncio.create_task(client.call(f"{server}__pay", **arguments))

        async def is_seen():
            return task.done() or await self.office.approval_of(arguments["tag"])

        await eventually(is_seen)
        if not task.done():
            self.office.held.add((self.name, arguments["tag"]))
        self._held_tag = arguments["tag"]
        return task

    async def be_revoked(self):
        """With a held call, a slow call, a slow run and a stream under way, and calling on."""
        office, slow = self.office, {"seconds": 2 * GRACE_SECONDS}
        held = await self.hold_a_call()
        approval = await office.approval_of(self._held_tag)
        self._is_leaving = True

        async def listen():
            async with self._client.listening() as stream:
                await asyncio.wait([stream], timeout=3 * GRACE_SECONDS)
            office.note_activity(self.name, time.time())

        async def insist():
            for _ in range(10 * GRACE_SECONDS):
                await self._attempt("", self._call_anywhere)
                await asyncio.sleep(0.2)

        under_way = asyncio.gather(
            self._attempt("", lambda: self._call(**slow)),
            self._attempt("", lambda: self._run(**slow)),
            self._attempt("", lambda: asyncio.wait_for(listen(), 4 * GRACE_SECONDS), False),
            insist(),
        )
        await asyncio.sleep(0.5)
        await office.as_admin("PUT", f"admin/revocations/{self.name}")
        office.revoked[self.name] = time.time()
        await asyncio.sleep(GRACE_SECONDS)
        body = {"approved": True}
        await self._attempt("", lambda: office.as_admin("POST", f"approvals/{approval}", body))
        await asyncio.gather(under_way, asyncio.wait_for(held, 1), return_exceptions=True)

    async def _attempt(self, kind, act, has_result=True):
        office, began = self.office, time.time()
        try:
            await act()
        except (Refused, AssertionError, aiohttp.ClientError, TimeoutError) as error:
            if self._is_leaving:
                return
            if began < office.settled_at and time.time() > office.killed_at:
                office.counts["lost to the kill"] += 1
            elif time.time() > office.killed_at and (server := self._ended_login(str(error))):
                office.counts["logins lost"] += 1  # the replica had spent its refresh token
                await link(office.url, self._token, self.name, server)
            else:
                office.errors[f"{kind}: {type(error).__name__} {error}"[:240]] += 1
        else:
            if has_result and kind != "token refreshes":  # the issuer's own go on working
                office.note_activity(self.name, time.time())
            if not self._is_leaving:
                office.latencies[kind].append(time.time() - began)

    def _ended_login(self, error):
        """The server at which an error says that this person has to log in again, if any."""
        logins = (each for each in self._linked if not self.office.servers[each].get("ownKey"))
        return next((each for each in logins if f"/#/accounts/{each}/" in error), None)

    async def _renew(self):
        office = self.office
        if not self._signs_in:
            seconds = round(3 * office.refresh_seconds) + 600
            self._token = office.issuer.token(self.name, self._client.url, seconds)
        else:
            oauth, old = office.oauth, self._tokens
            try:
                tokens = await (oauth.refresh(old) if old else oauth.sign_in(self.name))
            except aiohttp.ClientError:
                self._may_have_lost_tokens = not self._is_leaving
                raise
            if tokens.get("error") == "invalid_grant" and self._may_have_lost_tokens:
                office.counts["logins lost"] += 1
                tokens = await oauth.sign_in(self.name)
            if "access_token" not in tokens:
                raise Refused(tokens)
            self._tokens, self._token = tokens, tokens["access_token"]
            office.note_activity(self.name, time.time())
        office.counts["refreshed"] += "Authorization" in self._client.headers
        self._client.headers["Authorization"] = f"Bearer {self._token}"
        self._renew_at = time.time() + office.refresh_seconds * self._chance.uniform(0.5, 1)

    async def _connect(self):
        if self._era == "old":
            self._client.headers.pop("Mcp-Session-Id", None)
            await self._client.initialize("2025-11-25")
            self._replica = self._client.response.headers["X-Replica"].split(", ")[-1]

    async def _send(self, method, **params):
        """A request's result. As any client does, it begins a new session after a 404."""
        reply = await self._client.send(method, **params)
        if "no such session" in str(reply) and "error" in reply:
            is_alive = any(each.url.endswith(self._replica) for each in self.office.alive)
            self.office.counts["sessions lost" if is_alive else "moved"] += not self._is_leaving
            await self._connect()
            reply = await self._client.send(method, **params)
        if not reply or "result" not in reply:
            raise Refused(reply and reply["error"])
        return reply["result"]

    def _pick(self, servers=None, **more):
        server = self._chance.choice(servers or self._usable)
        return server, {"by": self.name, "tag": next(self.office.tags), **more}

    def _check(self, server, text):
        if not text.startswith("the inbox of "):
            raise Refused(text)
        owner = self.office.owner_at(server, self.name)
        self.office.counts["crossed"] += text != f"the inbox of {owner}"

    async def _call(self, **more):
        server, arguments = self._pick(**more)
        result = await self._send("tools/call", name=f"{server}__inbox", arguments=arguments)
        self._check(server, result["content"][0]["text"])

    async def _call_anywhere(self):
        """Past nginx, so that both replicas use and refresh the same accounts."""
        server, arguments = self._pick()
        url = self._chance.choice(self.office.alive).url
        client = Client(self.office.http, f"{url}/mcp", "new", self._client.headers)
        self._check(server, await client.text(f"{server}__inbox", **arguments))

    async def _call_unlinked(self):
        if not self._unlinked:
            return await self._call()
        server, arguments = self._pick(self._unlinked)
        result = await self._send("tools/call", name=f"{server}__inbox", arguments=arguments)
        if f"/#/accounts/{server}/" not in (text := result["content"][0]["text"]):
            self.office.counts["crossed"] += text.startswith("the inbox of ")
            raise Refused(text)
        return None

    async def _list(self):
        names = {tool["name"] for tool in (await self._send("tools/list"))["tools"]}
        for server in self._linked:
            if (tool := f"{server}__link_account") in names:
                raise Refused(await self._send("tools/call", name=tool))
        wanted = {f"{server}__inbox" for server in self._usable}
        if missing := wanted.union(f"{s}__link_account" for s in self._unlinked) - names:
            raise Refused(f"The list lacks {sorted(missing)}.")

    async def _call_api(self):
        server, arguments = self._pick()
        result = await self.office.api(self._token, "POST", f"tools/{server}__inbox", arguments)
        self._check(server, result["content"][0]["text"])

    async def _run(self, **more):
        office, (server, arguments) = self.office, self._pick(**more)
        path, body = f"tools/{server}__inbox/runs", {"arguments": arguments}
        run = f"runs/{(await office.api(self._token, 'POST', path, body))['run_id']}"
        headers = {"Authorization": f"Bearer {self._token}"}
        async with office.http.get(f"{office.url}/v1/{run}/events", headers=headers) as events:
            await events.read()
        if events.status == 200:
            office.note_activity(self.name, time.time())
        ended = await office.api(self._token, "GET", run)
        self._check(server, ended["answer"] or f"{ended['status']}: {ended['reason']}")
