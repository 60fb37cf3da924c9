"""`python -m vagus.toolbox NAME` serves one bundled server on stdio."""

import sys

from vagus.toolbox.launch import launch

launch(" ".join(sys.argv[1:]))
