import base64
import ssl
from email import message_from_bytes, policy

import pytest
import trustme
from aiohttp import web
from aiohttp.test_utils import TestServer
from aiosmtpd.smtp import AuthResult
from hypothesis import given, settings
from hypothesis import strategies as st
from mcp.server.mcpserver.exceptions import ToolError

from tests.support.bundled import Bundled
from tests.support.services import Mailbox
from vagus.toolbox.mail import compose

NOTE = {"to": ["a@example.com"], "subject": "Hello", "body": "Hi"}


def mail_to(box, root, **options):
    sender = {"from": "销售部 <me@example.com>", "host": "127.0.0.1", "security": "none"}
    return Bundled("mail", roots=[root], port=box.port, **sender | options)


@pytest.fixture
def box():
    with Mailbox() as box:
        yield box


async def test_a_mail_arrives_whole(box, tmp_path):
    (tmp_path / "周报.pdf").write_bytes(bytes(range(256)))
    to = ["a@example.com", "unknown@example.com", "o'b+x@example.com"]
    subject = "北京销售周报 " * 20 + "end"
    sent = await mail_to(box, tmp_path).data(
        "send", to=to, subject=subject, body="你好\n.\nBye", attachments=["周报.pdf"]
    )
    assert (sent["to"], sent["refused"]) == (box.envelopes[0].rcpt_tos, ["unknown@example.com"])
    [message] = box.messages
    [attachment] = message.iter_attachments()
    assert (message["Subject"], message["From"]) == (subject, "销售部 <me@example.com>")
    assert [each.addr_spec for each in message["To"].addresses] == to
    assert message.get_body().get_content() == "你好\n.\nBye"
    assert (attachment.get_filename(), attachment.get_content()) == ("周报.pdf", bytes(range(256)))


@pytest.mark.parametrize(
    "wrong",
    [
        {"to": ["b@example.org, a@example.com"]},
        {"to": ["B <b@example.org> a@example.com"]},
        {"to": ["b%example.org@example.com"]},
        {"to": ["a@example.com\n"]},
        {"to": []},
        {"subject": "x\r\nBcc: b@example.org"},
        {"cc": ["b@example.org"]},
    ],
)
async def test_there_is_no_other_way_to_name_a_recipient(box, tmp_path, wrong):
    await mail_to(box, tmp_path).error("send", **NOTE | wrong)
    assert not box.envelopes


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["=?utf-8?q?", "=0D=0A", "Bcc:", "?=", "\n", " ", "中", "x" * 70])))
def test_a_subject_stays_a_subject(pieces):
    subject = "".join(pieces).strip(" ")
    try:
        raw = compose(None, ["a@example.com"], subject, "", []).as_bytes()
    except ToolError:
        assert "\n" in subject
    else:
        message = message_from_bytes(raw, policy=policy.default)
        assert (message["Subject"].strip(), message["Bcc"]) == (subject, None)


@pytest.mark.parametrize("security", ["starttls", "tls"])
async def test_tls_is_verified_and_the_login_used(tmp_path, security):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")

    def check(server, session, envelope, mechanism, login):
        return AuthResult(success=login.password == b"right", handled=False)

    tls = {"tls_context" if security == "starttls" else "ssl_context": context}
    with Mailbox(authenticator=check, auth_require_tls=False, **tls) as box:
        options = {"security": security, "username": "me", "password": "right"}
        assert "certificate" in await mail_to(box, tmp_path, **options).error("send", **NOTE)
        options["ca"] = tmp_path / "ca.pem"
        wrong = mail_to(box, tmp_path, **options | {"password": "wrong"})
        assert "Nothing was sent" in await wrong.error("send", **NOTE)
        await mail_to(box, tmp_path, **options).data("send", **NOTE)
    assert len(box.messages) == 1


class OAuthMailbox(Mailbox):
    async def auth_XOAUTH2(self, server, words):
        expected = b"user=me@example.com\x01auth=Bearer fresh\x01\x01"
        return AuthResult(success=base64.b64decode(words[1]) == expected, handled=False)


async def test_where_passwords_are_off_oauth_is_advised_and_works(tmp_path):
    forms = []

    async def token(request):
        forms.append(dict(await request.post()))
        if forms[-1]["client_secret"] != "right":
            return web.json_response({"error": "invalid_client"}, status=401)
        return web.json_response({"access_token": "fresh", "refresh_token": f"r{len(forms)}"})

    app = web.Application()
    app.router.add_post("/token", token)
    settings = {"auth_exclude_mechanism": ["PLAIN", "LOGIN"], "auth_require_tls": False}
    async with TestServer(app, host="127.0.0.1") as issuer:
        client = {
            "tokenUrl": str(issuer.make_url("/token")),
            "clientId": "c",
            "clientSecret": "right",
        }
        with OAuthMailbox(**settings) as box:
            with_password = mail_to(box, tmp_path, username="me@example.com", password="x")
            assert "needs OAuth" in await with_password.error("send", **NOTE)
            wrong = mail_to(box, tmp_path, oauth=client | {"clientSecret": "wrong"})
            assert "invalid_client" in await wrong.error("send", **NOTE)
            await mail_to(box, tmp_path, oauth=client).data("send", **NOTE)
            person = mail_to(box, tmp_path, oauth=client | {"refreshToken": "r0"})
            await person.data("send", **NOTE)
            await person.data("send", **NOTE)
    assert len(box.messages) == 3
    assert [each.get("refresh_token") for each in forms] == [None, None, "r0", "r3"]
    assert [each["grant_type"] for each in forms[1:3]] == ["client_credentials", "refresh_token"]


async def test_a_failure_says_whether_the_mail_may_have_left(box, tmp_path):
    assert "STARTTLS" in await mail_to(box, tmp_path, security="starttls").error("send", **NOTE)
    mail = mail_to(box, tmp_path)
    assert "Nothing was sent" in await mail.error("send", **NOTE | {"to": ["unknown@example.com"]})
    assert "may have been sent" in await mail.error("send", **NOTE | {"subject": "hang up"})
    assert len(box.messages) == 1


async def test_with_no_server_a_draft_is_saved(tmp_path):
    result = await Bundled("mail", roots=[tmp_path]).call("send", **NOTE)
    assert "Nothing was sent" in result.content[0].text
    draft = message_from_bytes((tmp_path / result.structured_content["draft"]).read_bytes())
    assert (draft["To"], result.structured_content["sent"]) == ("a@example.com", False)
