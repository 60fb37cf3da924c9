"""The size of a plain install, beside the peers': python -m benchmarks.install"""

import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.peers import PACKAGES, ROOT, peer

_TOOLING = ("pip", "setuptools", "pkg_resources", "_distutils_hack")


def size(environment: Path) -> tuple[int, float]:
    """Packages and megabytes, without bytecode and without pip itself."""
    [site] = environment.glob("lib/python*/site-packages")
    tops = [each for each in site.iterdir() if each.name.partition("-")[0] not in _TOOLING]
    files = (file for top in tops for file in (top, *top.rglob("*")) if file.is_file())
    total = sum(file.stat().st_size for file in files if file.suffix != ".pyc")
    return sum(top.suffix == ".dist-info" for top in tops), total / 1e6


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        install = ["install", "-qq", "--no-compile", "-c", ROOT / "constraints.txt", ROOT]
        subprocess.run([folder / "bin" / "pip", *install], check=True)
        sizes = {"vagus": size(folder)} | {each: size(peer(each).parent) for each in PACKAGES}
    for product, (packages, megabytes) in sizes.items():
        print(f"{product:14}{packages:4} packages {megabytes:6.0f} MB")


if __name__ == "__main__":
    main()
