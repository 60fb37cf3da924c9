import re

from vagus.server.api.app import CONSOLE


def test_every_text_of_the_console_is_translated_with_its_placeholders():
    chinese = (CONSOLE / "zh.js").read_text(encoding="utf-8").partition("//")[0]
    translations = dict(re.findall(r'^  "?(.+?)"?:\s+"(.+)",$', chinese, re.MULTILINE))
    code = "".join(path.read_text(encoding="utf-8") for path in CONSOLE.rglob("*.js"))
    assert set(re.findall(r'\bt\(\s*"([^"]+)"', code)) - {"running"} == set(translations)
    for english, translated in translations.items():
        assert set(re.findall(r"{\d}", english)) == set(re.findall(r"{\d}", translated))
