import shlex
import sys

import pytest

from vagus import extras

METADATA = """\
Name: vagus
Version: 1
Requires-Dist: msgspec>=0.23
Requires-Dist: uvloop; sys_platform != 'win32'
Requires-Dist: psycopg[binary]; extra == 'cluster'
Requires-Dist: valkey>=6; extra == "cluster"
Requires-Dist: playwright; extra == 'cluster-full'
"""


@pytest.mark.parametrize("has_pip", [True, False])
def test_an_installed_vagus_names_the_libraries_of_an_extra(has_pip, tmp_path, monkeypatch):
    (tmp_path / "vagus-1.dist-info").mkdir()
    (tmp_path / "vagus-1.dist-info/METADATA").write_text(METADATA)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    monkeypatch.setattr(extras, "find_spec", lambda _: has_pip)
    pip = [sys.executable, "-m", "pip", "install"]
    installer = pip if has_pip else ["uv", "pip", "install", "--python", sys.executable]

    words = shlex.split(extras.install_command("cluster"))

    assert words == [*installer, "psycopg[binary]", "valkey>=6"]
