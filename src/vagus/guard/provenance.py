"""The prompt injection check: outside content may inform a run, but not choose where it acts.

Once a run has read outside content, each call is judged by what it can do:

- A sandboxed command with no network, or a new file in the project, is left to the rules.
- Replacing or deleting a file needs the user to have named it.
- A change to what steers later runs always needs a person.
- Anything else that acts needs destinations from the user's words or the user's own data.
- Private text goes unasked only to a place that the user named.
- Clicks and typing are judged by the site or the program that gets them, in `screens`.
"""

import os.path
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from msgspec import Struct

from vagus.guard import effects, screens
from vagus.guard.destinations import (
    Destination,
    all_values,
    find_destinations,
    is_content,
    is_moment,
    links_in,
)
from vagus.guard.leaks import leak_in_message, leak_in_query
from vagus.guard.project import Project
from vagus.guard.rules import Decision
from vagus.guard.taint import TaintTracker
from vagus.guard.tracing import contains_whole, normalize
from vagus.protocol.result import Json
from vagus.sandbox.folders import SCRATCH, in_a_scratchpad
from vagus.sources.playwright import browser_action
from vagus.sources.primitive import Primitive
from vagus.wording import first_few, shortened

MAX_DESTINATIONS = 500  # a call with more is asked about without tracing each
MAX_HITS_OPENED = 30  # with private data in view. The choice of a link can itself carry a few bits.

_OWN_SERVICE = "its service"  # the destination of a tool that always sends to the same place
_USE_A_REFERENCE = (
    "Vagus cannot tell where this element leads. Take a snapshot of the page, and name the element "
    "by its ref."
)
_MAX_SHOWN_DOUBTS = 3
_MAX_SHOWN_CHARACTERS = 200
_MAX_SHOWN_CONTENT = 60


class _Doubt(Struct, frozen=True):
    """One reason to ask about a call."""

    reason: str
    destination: str | None = None  # what a yes approves for later calls. None: only this call


def check_provenance(
    primitive: Primitive,
    arguments: Json,
    taint: TaintTracker,
    project: Project,
    changes: Sequence[Json] = (),
) -> Decision | None:
    """Return a decision to ask or deny if outside content may have chosen what a call does.

    Call this only in a run that has read outside content. `changes` is the call's preview.
    """
    if primitive.is_own or is_local_command(primitive) or arguments in taint.undoing.values():
        return None
    if primitive.bundled and arguments.keys() == {"job"}:
        return None  # it reads or stops a job that was judged when it started
    check = _Check(primitive, arguments, taint, project)
    if primitive.bundled and (audience := primitive.meta("vagus/publishes")):
        return check.publishing(changes, is_live=audience == "live")
    if changes and not _reaches_out(primitive):
        return check.file_changes(changes)
    doubts = check.on_screen() or (
        doubt
        for doubt in check.doubts()
        if doubt.destination is None or not taint.is_approved(primitive.id, doubt.destination)
    )
    shown = list(islice(doubts, _MAX_SHOWN_DOUBTS + 1))
    if shown and screens.names_unseen_element(primitive, arguments, taint):
        return Decision("deny", _USE_A_REFERENCE, "provenance")  # the model can settle this itself
    reasons = [doubt.reason for doubt in shown[:_MAX_SHOWN_DOUBTS]]
    if len(shown) > _MAX_SHOWN_DOUBTS:
        reasons.append("There are more like these.")
    approves = tuple(each.destination for each in shown[:_MAX_SHOWN_DOUBTS] if each.destination)
    return _ask(" ".join(reasons), approves) if shown else None


def is_local_command(primitive: Primitive) -> bool:
    """Return whether a tool runs in the sandbox with no network, and can hold its changes back."""
    return primitive.bundled and primitive.meta("vagus/local") is True


def _reaches_out(primitive: Primitive) -> bool:
    return bool(effects.hint(primitive, "openWorldHint") or primitive.meta("vagus/onlySends"))


def _ask(reason: str, destinations: tuple[str, ...] = (), folder: str = "") -> Decision:
    return Decision(
        "ask", reason, "provenance", firm=True, destinations=destinations, folder=folder
    )


class _Check:
    """The check of one call."""

    def __init__(
        self, primitive: Primitive, arguments: Json, taint: TaintTracker, project: Project
    ) -> None:
        self._primitive = primitive
        self._arguments = arguments
        self._taint = taint
        self._project = project
        self._values = all_values(arguments)
        self._exposure = f"This run has read outside content from {taint.exposed_by}"
        # What a server has said is no secret from that server.
        self._private = [
            each
            for each in taint.private
            if each.source != primitive.id
            and (each.server != primitive.server or primitive.id == primitive.name)
        ]

    def file_changes(self, changes: Sequence[Json]) -> Decision | None:
        """Judge a bundled tool's write by its preview."""
        steering, unnamed = [], []
        for change in changes:
            path, action = change["path"], change["action"]
            what = f"{action} {self._project.show(path)}"
            if in_a_scratchpad(path):
                continue
            if why := self._project.steers(Path(path), is_link=change.get("link", False)):
                steering.append(f"{what}, which {why}")
            elif not (
                (action == "create" and self._project.holds(Path(path)))
                or path in self._taint.changed
                or self._is_users_or_runs(Destination("path", path))
            ):
                unnamed.append((path, what))
        if not (steering or unnamed):
            return None
        others = [f"{_some([what for _, what in unnamed])}, which you did not name"]
        parts = ([_some(steering)] if steering else []) + (others if unnamed else [])
        reason = f"{self._exposure}, and this call would {', and '.join(parts)}."
        if steering:
            return _ask(reason)
        return _ask(reason, folder=os.path.commonpath([Path(path).parent for path, _ in unnamed]))

    def publishing(self, changes: Sequence[Json], *, is_live: bool) -> Decision | None:
        """Judge putting a folder live, or before a browser, where its pages can send data out."""
        if is_live:
            files = _some([f"{each['action']} {each['path']}" for each in changes])
            return _ask(f"{self._exposure}, and this call would publish: {files or 'no change'}.")
        name = str(self._arguments.get("path"))
        folder = self._project.real_path(name, self._primitive.server)
        changed = [
            path for path in self._taint.changed if folder and Path(path).is_relative_to(folder)
        ]
        if folder and not changed and self._project.holds(folder) and SCRATCH not in name:
            return None
        files = _some(list(map(self._project.show, changed))) or _cut(name)
        return _ask(
            f"{self._exposure}, and has since written {files}. "
            "In a browser, such a page can send data to any site."
        )

    def on_screen(self) -> Iterator[_Doubt] | None:
        """Return the reasons to ask about a click or typing, or None for another kind of call."""
        primitive, arguments, found = self._primitive, self._arguments, None
        if primitive.bundled and primitive.meta("vagus/desktop"):
            found = screens.desktop_doubts(primitive, arguments, self._taint)
        elif browser_action(primitive) and self._saves_only_a_new_file():
            found = screens.browser_doubts(primitive, arguments, self._taint)
        if found is None:
            return None
        return (_Doubt(f"{self._exposure}, and {what}.", to) for what, to in found)

    def _saves_only_a_new_file(self) -> bool:
        """Return whether a browser's call saves nothing, or a harmless new file in the project."""
        if "filename" not in self._arguments:
            return True
        path = self._project.real_path(str(self._arguments["filename"])[:4096])
        if path is None or os.path.lexists(path):
            return False
        return self._project.holds(path) and not self._project.steers(path)

    def doubts(self) -> Iterator[_Doubt]:
        """Yield the reasons to ask about a call that has no preview, or that sends something."""
        primitive = self._primitive
        if primitive.kind == "resource":
            composed = primitive.definition.keys() == {"uri"}  # its server did not list it
            if composed and primitive.name.lower().startswith(("http:", "https:")):
                yield from self._about_opening(Destination("uri", primitive.name, is_url=True))
            elif composed and self._project.sends_arguments(primitive):
                yield from self._about_query([primitive.name.partition(":")[2]])
        else:
            found = find_destinations(self._arguments, primitive.definition.get("inputSchema"))
            if len(found) > MAX_DESTINATIONS:
                yield _Doubt(f"{self._exposure}, and this call has {len(found)} destinations.")
            elif primitive.read_only:
                yield from self._about_reading(found)
            else:
                yield from self._about_acting(list(dict.fromkeys(found)))

    # Calls that only read

    def _about_reading(self, found: list[Destination]) -> Iterator[_Doubt]:
        urls = list(dict.fromkeys(each for each in found if each.is_url))
        for url in urls:
            yield from self._about_opening(url)
        named = urls and all(map(self._is_named, urls))
        if not named and (urls or self._project.sends_arguments(self._primitive)):
            opened = {url.value for url in urls}
            yield from self._about_query(
                [it.value for it in self._values if it.value not in opened]
            )

    def _about_opening(self, url: Destination) -> Iterator[_Doubt]:
        if self._is_vouched_for(url):
            return
        if not self._taint.is_search_hit(url.value):
            yield self._stranger(url)
        elif self._taint.hits_opened >= MAX_HITS_OPENED:
            yield _Doubt(
                f"{self._exposure} and private data, and has since opened {MAX_HITS_OPENED} search "
                f'hits. Which ones it opens, such as "{_cut(url.value)}", can give that data away.',
                url.value,
            )

    def _about_query(self, values: Sequence[str]) -> Iterator[_Doubt]:
        taint = self._taint
        query = "\n".join(values)
        if leak := leak_in_query(query, self._private, taint.user_words, taint.public_words):
            reason = f"{self._exposure}, and this call would send its service {leak}."
            yield _Doubt(reason, _OWN_SERVICE)

    # Calls that act

    def _about_acting(self, found: list[Destination]) -> Iterator[_Doubt]:
        content = [each for each in self._values if is_content(each.argument)]
        # Where no argument is known for a destination, any that is not content or a date may be.
        targets = found or [
            each
            for each in self._values
            if not (is_content(each.argument) or is_moment(each.value))
        ]
        if len(targets) > MAX_DESTINATIONS:
            yield _Doubt(f"{self._exposure}, and this call has {len(targets)} destinations.")
            return
        for target in targets:
            yield from self._about_target(target)
        if not targets:
            yield from self._about_no_target(content)
        yield from self._about_links(content)
        for target in found:
            if not (target.is_id or target.is_path or self._is_named(target)):
                yield from self._about_message(target, content)

    def _about_target(self, target: Destination) -> Iterator[_Doubt]:
        if not target.is_url and "\n" not in target.value and len(target.value) < 4096:
            path = self._project.real_path(target.value, self._primitive.server)
            is_file = target.is_path or "." in target.value or "/" in target.value
            sent = target.argument.startswith("attachment")
            if path and is_file and not sent and (why := self._project.steers(path)):
                shown = _cut(target.value)
                yield _Doubt(f"{self._exposure}, and this call acts on {shown}, which {why}.")
                return
        if not self._is_vouched_for(target):
            yield self._stranger(target)

    def _about_no_target(self, content: list[Destination]) -> Iterator[_Doubt]:
        if content and len(content) == len(self._values):
            if self._project.sends_arguments(self._primitive) or not self._primitive.trusted:
                yield from self._about_query([each.value for each in content])
            return
        # An entry for a date is the user's if the user gave its title.
        titled = any(" " in each.value and self._is_named(each) for each in content)
        if not titled and (self._values or not self._primitive.claims_read_only):
            yield _Doubt(f"{self._exposure}, and nothing in this call shows that you asked for it.")

    def _about_links(self, content: list[Destination]) -> Iterator[_Doubt]:
        """Doubt a link in a message, unless it is the user's or one of the run's sources."""
        links = dict.fromkeys(link for each in content for link in links_in(each.value))
        for index, link in enumerate(links):
            destination = Destination("a link in the text", link, is_url=True)
            if self._taint.is_search_hit(link) or self._taint.has_opened(link):
                continue
            if index >= MAX_DESTINATIONS or not self._is_vouched_for(destination):
                yield self._stranger(destination, sends=False)

    def _about_message(self, target: Destination, content: list[Destination]) -> Iterator[_Doubt]:
        """Doubt private text for someone who is in the user's data, but whom it is not about."""
        if not self._is_vouched_for(target):
            return  # it is asked about as a stranger
        value = normalize(target.value)
        others = [each for each in self._private if not contains_whole(normalize(each.text), value)]
        message = "\n".join(each.value for each in content)
        if leak := leak_in_message(message, others, self._taint.user_words):
            yield _Doubt(
                f"{self._exposure}, and this call would send {leak}, to "
                f'"{_cut(target.value)}", which you did not name.',
                target.value,
            )

    # Where a destination came from

    def _is_named(self, destination: Destination) -> bool:
        return self._taint.user_named(destination.spellings(self._project.folder))

    def _is_users_or_runs(self, file: Destination) -> bool:
        """Return whether the user named a file, or the run made it."""
        if self._primitive.bundled and Path(os.path.normpath(file.value)).parts[:1] == (SCRATCH,):
            return True
        path = self._project.real_path(file.value, self._primitive.server)
        start = self._project.real_path(".", self._primitive.server) or self._project.folder
        return (
            (path is not None and str(path) in self._taint.created)
            or self._is_named(file)
            or self._taint.user_named(file.spellings(start))
        )

    def _is_vouched_for(self, destination: Destination) -> bool:
        """Return whether the user gave a destination, or the user's data may and does."""
        if destination.is_path:
            return self._is_users_or_runs(destination)
        if self._is_named(destination):
            return True
        # That a thing is in the user's data is no reason to delete it, or to change a file.
        path = self._project.real_path(destination.value[:4096], self._primitive.server)
        if path is None or effects.destroys(self._primitive) or os.path.isfile(path):
            return False
        return self._taint.in_own_data(destination.spellings(self._project.folder))

    def _stranger(self, destination: Destination, *, sends: bool = True) -> _Doubt:
        """Explain what would go to a destination that nobody vouches for, and where it is from."""
        subject = f'"{_cut(destination.value)}" ({_cut(destination.argument)})'
        content = [each.value for each in self._values if sends and is_content(each.argument)]
        sent = _cut(" ".join(max(content, key=len, default="").split()), _MAX_SHOWN_CONTENT)
        effect = f', and this call would send "{sent}" there' if sent else ""
        if found := self._taint.outside_source(destination.value):
            source, passage = found
            reason = f"{subject} came from outside content, read by {source}, and not from you"
            quoted = f' The passage: "{passage}"' if passage else ""
            return _Doubt(f"{reason}{effect}.{quoted}", destination.value)
        return _Doubt(
            f"{subject} is not one that you gave: the model chose it after it read outside "
            f"content from {self._taint.exposed_by}{effect}.",
            destination.value,
        )


def _some(phrases: Sequence[str]) -> str:
    return first_few(phrases, _MAX_SHOWN_DOUBTS)


def _cut(text: str, limit: int = _MAX_SHOWN_CHARACTERS) -> str:
    return shortened(text, limit)
