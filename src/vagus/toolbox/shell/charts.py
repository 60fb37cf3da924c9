"""Gives Matplotlib, and so pandas, a font for Chinese, Japanese and Korean to fall back on."""

import functools
import subprocess
import sys
from pathlib import Path

from vagus.processes import find_program
from vagus.toolbox import fonts

_SYSTEM_FONTS = {"darwin": "Hiragino Sans GB", "win32": "Microsoft YaHei"}


def settings(folder: Path, shown_as: Path) -> dict[str, str]:
    """Write a `matplotlibrc` into a folder, and return the variable that points to it.

    `shown_as` is that folder's path for the command. A project's own file takes precedence.
    """
    if (font := _fallback_font()) is None:
        return {}
    if not (file := folder / "matplotlibrc").exists():
        file.write_text(f"font.family: sans-serif, {font}\n", encoding="utf-8")
    return {"MATPLOTLIBRC": str(shown_as / file.name)}


def explain(output: str) -> list[str]:
    """Return a note if a chart has boxes for letters, as after a theme has replaced the fonts."""
    if "missing from" not in output or "CJK" not in output:
        return []
    if (font := _fallback_font()) is None:
        return [f"The chart shows boxes. {fonts.missing_font_message('中文')}"]
    setting = f'plt.rcParams["font.family"] = ["sans-serif", "{font}"]'
    return [f"The chart shows boxes. After any theme or style, set {setting}, and draw it again."]


@functools.cache
def _fallback_font() -> str | None:
    """Return one installed font, since Matplotlib warns about each that it does not find."""
    if sys.platform in _SYSTEM_FONTS or not find_program("fc-list"):
        return _SYSTEM_FONTS.get(sys.platform)
    # Before version 3.11, Matplotlib sees only the first face of a collection.
    command = ["fc-list", "--format", "%{family[0]}\n", ":lang=zh-cn:index=0"]
    listed = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
    installed = sorted(set(listed.stdout.splitlines()))
    return next((name for name in (*fonts.CHINESE, *installed) if name in installed), None)
