"""The fonts for reports, charts and maps, in order of preference. Each system has some of them."""

from collections.abc import Iterable

LATIN = ("Noto Sans", "Liberation Sans", "Arial", "Helvetica", "DejaVu Sans")
CHINESE = (
    "Noto Sans CJK SC",
    "Source Han Sans SC",
    "PingFang SC",
    "Hiragino Sans GB",
    "Microsoft YaHei",
    "WenQuanYi Micro Hei",
    "Noto Sans CJK JP",  # the only face that some libraries see in Noto's collection file
)


def has_chinese(text: str) -> bool:
    return any("\u4e00" <= letter <= "\u9fff" for letter in text)


def for_text(text: str) -> tuple[str, ...]:
    """Return all font names, with those for the script of `text` first."""
    return CHINESE + LATIN if has_chinese(text) else LATIN + CHINESE


def css_font_family(names: Iterable[str]) -> str:
    return "".join(f"'{name}', " for name in names) + "sans-serif"


def missing_font_message(text: str) -> str:
    """Return the error message for `text` that no installed font can draw."""
    if has_chinese(text):
        return (
            f"No installed font can draw the Chinese text {text!r}. The user must install the "
            f'font "{CHINESE[0]}" (on Debian and Ubuntu: apt install fonts-noto-cjk).'
        )
    return f"No installed font can draw {text!r}. Leave it out, and try again."
