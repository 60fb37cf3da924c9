import pytest

from tests.support.scripted_model import ScriptedServer
from vagus import ConfigError, Host
from vagus.runs.attachments import MAX_ATTACHMENT_BYTES, attach_file

PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)


async def test_texts_and_pictures_go_with_the_message_and_secrets_are_masked(tmp_path):
    (tmp_path / "a.log").write_text("\ufeff错误 sk-test-0123456789abcdef", encoding="utf-8")
    (tmp_path / "shot").write_bytes(PNG)
    (tmp_path / "big.txt").write_text("line of a log\n" * 200_000)
    with ScriptedServer(["Seen.", "Seen."]) as model:
        settings = model.config | {"vision": True, "apiKey": "sk-test-0123456789abcdef"}
        async with Host({"model": settings}) as host:
            await host.run("Look.", attach=[tmp_path / "a.log", tmp_path / "shot"])
            await host.run("Look.", attach=tmp_path / "big.txt")
    text, picture = model.requests[0]["messages"][-1]["content"]
    assert text["text"].startswith("Look.\n\n<attachment name=") and "\n错误 " in text["text"]
    assert "0123456789" not in text["text"]
    assert picture["image_url"]["url"].startswith("data:image/png;base64,")
    shortened = model.requests[1]["messages"][-1]["content"]
    assert len(shortened) < 500_000 and "read_workspace" in shortened


@pytest.mark.parametrize(
    ("start", "size", "why"),
    [(b"a", MAX_ATTACHMENT_BYTES + 1, "limit of 20 MiB"), (PNG, 4 << 20, "Shrink it")],
)
async def test_a_file_that_is_too_large_is_refused(tmp_path, start, size, why):
    with (tmp_path / "a").open("wb") as file:
        file.write(start)
        file.truncate(size)
    with pytest.raises(ConfigError, match=why):
        await attach_file(tmp_path / "a")


@pytest.mark.full
async def test_documents_and_other_encodings_become_text_and_binaries_are_refused(tmp_path):
    import docx

    document = docx.Document()
    document.add_paragraph("Launch on 14 March")
    document.save(tmp_path / "plan.DOCX")
    assert "Launch on 14 March" in (await attach_file(tmp_path / "plan.DOCX")).text
    (tmp_path / "a.csv").write_text("城市,数量\n北京,1", encoding="utf-16")
    assert (await attach_file(tmp_path / "a.csv")).text == "城市,数量\n北京,1"
    (tmp_path / "a.bin").write_bytes(bytes(range(256)) * 9)
    for name, why in {"a.bin": "it is not text", "none": "No such file", "": "directory"}.items():
        with pytest.raises(ConfigError, match=why):
            await attach_file(tmp_path / name)
