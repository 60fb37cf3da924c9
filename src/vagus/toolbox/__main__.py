"""`python -m vagus.toolbox NAME` serves one bundled server on stdio."""

import sys

from vagus.toolbox import serve

serve(" ".join(sys.argv[1:]))
