"""Follows a run's browser from page to page, so that a click can be judged by the site it is on."""

from collections.abc import Callable
from urllib.parse import urljoin, urlsplit

from vagus.protocol.result import Json
from vagus.sources import playwright
from vagus.sources.playwright import Element

LOOKING = frozenset(
    """snapshot take_screenshot find wait_for console_messages network_requests network_request
    resize emulate_media close navigate_back tabs""".split()  # noqa: SIM905
)
OPERATING = frozenset(
    "click hover drag type fill_form select_option press_key handle_dialog".split()  # noqa: SIM905
)
BROWSING_ONLY = frozenset(f"browser_{each}" for each in (*LOOKING, "navigate"))  # nothing to undo
# Their results give the page's address before any of its text. In others, a page could forge it.
_LOCATING = OPERATING - {"type", "fill_form"} | {"navigate", "navigate_back", "snapshot", "tabs"}


def site_of(url: str) -> str:
    """Return the host and port of a web address, or "" if it is none or could be misread."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return ""
    is_plain = parts.scheme in ("http", "https") and "@" not in parts.netloc and "\\" not in url
    return parts.netloc.lower().removeprefix("www.") if is_plain else ""


def page_of(url: str) -> str:
    """Return an address without its scheme, query and last slash."""
    return site_of(url) and site_of(url) + urlsplit(url).path.rstrip("/")


class Browser:
    """Where one browser is, and which pages the user has sent it to."""

    def __init__(self) -> None:
        self.url = ""  # empty if it is not known
        self.is_playwright = False  # another server may give its tools the same names
        self.elements: dict[str, Element] = {}  # by reference
        self._whole: list[Element] | None = None  # the last whole snapshot, if it is of this page
        self._given: set[str] = set()  # pages that outside content did not choose

    def observe(self, action: str, arguments: Json, text: str, *, ok: bool, given: bool) -> None:
        """Record a call's result. `given` means that outside content did not choose its `url`."""
        if given and (page := page_of(str(arguments.get("url", "")))):
            self._given.add(page)
        urls, before = playwright.page_urls(text), self.url
        self.is_playwright |= bool(urls)
        if ok and action in _LOCATING and len(urls) == 1 and playwright.leads_with_url(text):
            self.url = urls.pop()
        elif urls - {self.url} or action in ("navigate", "close"):
            self.url = ""
        if site_of(self.url) != site_of(before) or action in ("navigate", "tabs"):
            self.elements, self._whole = {}, None
        elif self.url != before:
            self._whole = None
        if ok and action in ("snapshot", "find") and "\\n" not in repr(arguments):
            self._read_snapshot(action, arguments, text)

    def _read_snapshot(self, action: str, arguments: Json, text: str) -> None:
        root = self.elements.get(str(arguments["target"])) if "target" in arguments else Element()
        whole = action == "snapshot" and arguments.keys() <= {"boxes"}
        found = dict(playwright.elements(text, root, whole=whole)) if root else {}
        self.elements = self.elements | found if whole else found | self.elements
        self._whole = list(found.values()) if whole else self._whole

    def reachable_by(self, target: str | None) -> list[Element] | None:
        """Return the elements that a reference, a selector or the focus may be, if known."""
        return [self.elements[target]] if target in self.elements and target else self._whole

    def leads_to(self, link: str) -> str:
        """Return a link's whole address. A script's link stays on the page."""
        try:
            return self.url if link.startswith("javascript:") else urljoin(self.url, link)
        except ValueError:
            return link

    def is_users_site(self, url: str, named: Callable[[list[str]], bool]) -> bool:
        """Return whether the user gave any page of an address's site."""
        sites = {page.partition("/")[0] for page in self._given}
        return site_of(url) in sites or self.is_users_page(url, named)

    def is_users_page(self, url: str, named: Callable[[list[str]], bool]) -> bool:
        """Return whether the user gave an address, or one above it."""
        parts = page_of(url).split("/", 20)
        above = ["/".join(parts[:count]) for count in range(1, len(parts) + 1)]
        spellings = [f"{www}{page}{end}" for page in above for www in ("", "www.") for end in "/ "]
        if not parts[0] or ".." in url.lower().replace("%2e", "."):
            return False
        return not self._given.isdisjoint(above) or named([each.strip() for each in spellings])
