from tests.support.unruly_rig import rig  # noqa: F401
