"""Vagus beside its peers, from one run: python -m benchmarks"""

import subprocess
import sys

from benchmarks.peers import ROOT

SECTIONS = {
    "gateway": "The gateway, with validation, policy and audit on",
    "hosts": "Launch to answer, and the cost of a step",
    "install": "Install size",
    "growth": "Growth at ten times the size",
}

subprocess.run([sys.executable, "-m", "compileall", "-q", ROOT / "src"], check=True)
for name, title in SECTIONS.items():
    print(f"\n# {title}\n", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], cwd=ROOT, check=True)
