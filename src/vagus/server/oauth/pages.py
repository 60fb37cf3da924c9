"""The consent page and the page for a failed sign-in, in English and Chinese, with no script."""

import base64
import hashlib
from html import escape
from urllib.parse import urlsplit

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from vagus.server.oauth.clients import McpClient, destination
from vagus.server.oauth.issuer import IssuerClient

NOT_THIS_BROWSER = (
    "This sign-in was not begun in this browser, is finished already, or took over 10 minutes."
)
TOO_MANY = "Too many sign-ins are under way. Wait for a minute."

_TITLE = "Let {0} use your tools?"
_RIGHTS = "It will be able to call every tool that you may use at {0}, in your name."
_ADVICE = "Go on only if you have just begun to connect this application yourself."
_CONFIGURED = "An admin of this gateway has registered it."
_PUBLISHED = "Its description is published by {0}."
_UNVERIFIED = "It chose this name itself. Nobody has checked it."
_ON_THIS_COMPUTER = "Access goes to a program on this computer. Any program here could be asking."
_ELSEWHERE = "Access goes to the website {0}. Go on only if you trust that site."
_AGAIN = "Go back to your application, and connect again."

_CHINESE = {
    _TITLE: "允许 {0} 使用你的工具吗？",
    _RIGHTS: "它将能以你的名义，调用你在 {0} 上可以使用的所有工具。",
    _ADVICE: "只有当你刚刚亲自发起了这个应用的连接时，才请继续。",
    _CONFIGURED: "它已由本网关的管理员登记。",
    _PUBLISHED: "它的说明由 {0} 发布。",
    _UNVERIFIED: "这个名称是它自己填写的，未经核实。",
    _ON_THIS_COMPUTER: "访问权限将交给这台电脑上的一个程序。这里的任何程序都可能发出此请求。",
    _ELSEWHERE: "访问权限将交给网站 {0}。请仅在信任该网站时继续。",
    _AGAIN: "请回到你的应用，重新连接。",
    NOT_THIS_BROWSER: "这次登录不是在此浏览器中发起的、已经完成，或已超过 10 分钟。",
    TOO_MANY: "正在进行的登录过多，请等待一分钟。",
    "an unnamed application": "未命名的应用",
    "Application": "应用",
    "Returns to": "返回地址",
    "You sign in at": "登录网站",
    "Scopes asked there": "请求的权限范围",
    "Allow": "允许",
    "Deny": "拒绝",
    "The sign-in failed": "登录失败",
}

_STYLE = """
:root { color-scheme: light dark; font: 15px/1.55 system-ui, "Noto Sans CJK SC", sans-serif }
body { margin: 0; padding: 3vh 16px; background: light-dark(#fbfbfa, #121416) }
main { max-width: 30rem; margin: auto; padding: 4px 24px 20px; border-radius: 12px;
  background: light-dark(#fff, #1a1d20); border: 1px solid light-dark(#e1e3e0, #2e3338);
  overflow-wrap: anywhere }
h1 { font-size: 1.35rem; line-height: 1.3 }
dt, small { color: light-dark(#5f6866, #9aa3aa); font-size: 0.9rem }
dd { margin: 0 0 10px }
.brand { color: light-dark(#0f766e, #4fd1c0); font-weight: 600 }
.warning { padding: 10px 14px; border-radius: 8px; background: light-dark(#fdf3e1, #382b14) }
form { display: flex; gap: 12px; margin-top: 20px }
button { flex: 1; padding: 9px; font: inherit; border-radius: 8px; cursor: pointer;
  border: 1px solid light-dark(#c5c9c6, #495057); background: none }
button[value=allow] { border: 0; background: light-dark(#0f766e, #4fd1c0);
  color: light-dark(#fff, #06211e) }
"""
_STYLE_HASH = base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()
# There is no `form-action`: browsers apply it to every redirect that follows, the issuer's too.
_HEADERS = {
    "Content-Security-Policy": (
        f"default-src 'none'; style-src 'sha256-{_STYLE_HASH}'; base-uri 'none'; "
        "frame-ancestors 'none'"
    ),
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",  # with "no-referrer", the form's Origin would be "null"
}


class _Words:
    """Writes HTML in the language that a browser prefers."""

    def __init__(self, request: Request) -> None:
        wanted = request.headers.get("accept-language", "").lower().split(",")
        known = (each.strip()[:2] for each in wanted if each.strip()[:2] in ("en", "zh"))
        self.is_chinese = next(known, "en") == "zh"

    def __call__(self, english: str, value: str | None = None) -> str:
        text = escape(_CHINESE.get(english, english) if self.is_chinese else english)
        return text if value is None else text.format(f"<b><bdi>{escape(value)}</bdi></b>")

    def page(self, body: str, status: int) -> Response:
        html = (
            f'<!doctype html><html lang="{"zh-CN" if self.is_chinese else "en"}">'
            '<meta charset="utf-8"><meta name="viewport" content="width=device-width">'
            f"<title>Vagus</title><style>{_STYLE}</style>"
            f'<main><p class="brand">Vagus</p>{body}</main></html>'
        )
        return HTMLResponse(html, status, _HEADERS)


def consent_page(
    request: Request, client: McpClient, redirect_uri: str, issuer: IssuerClient, form_token: str
) -> Response:
    """Ask whether a client may act as the person. The form posts to the page's own address."""
    say = _Words(request)
    name = client.name or say("an unnamed application")
    if client.is_configured:
        standing = say(_CONFIGURED)
    else:
        standing = say(_PUBLISHED, client.publisher) if client.publisher else say(_UNVERIFIED)
    place = destination(redirect_uri)
    is_local = place == "localhost" or place.endswith(":")
    body = f"""
<h1>{say(_TITLE, name)}</h1>
<p>{say(_RIGHTS, urlsplit(issuer.resources.base).netloc)}</p>
<dl>
<dt>{say("Application")}<dd><bdi>{escape(name)}</bdi><br><small>{standing}</small>
<dt>{say("Returns to")}<dd>{escape(redirect_uri)}
<dt>{say("You sign in at")}<dd>{escape(urlsplit(issuer.config.issuer).netloc)}
<dt>{say("Scopes asked there")}<dd>{escape(issuer.scope)}
</dl>
<p class="warning">{say(_ON_THIS_COMPUTER) if is_local else say(_ELSEWHERE, place)}
{say(_ADVICE)}</p>
<form method="post">
<input type="hidden" name="token" value="{escape(form_token)}">
<button name="decision" value="deny">{say("Deny")}</button>
<button name="decision" value="allow">{say("Allow")}</button>
</form>"""
    return say.page(body, 200)


def failure_page(request: Request, status: int, cause: str) -> Response:
    say = _Words(request)
    body = f'<h1>{say("The sign-in failed")}</h1><p class="warning">{say(cause)}<p>{say(_AGAIN)}'
    return say.page(body, status)
