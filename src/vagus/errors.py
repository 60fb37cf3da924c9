"""The base exceptions: failures whose message tells the user the cause and the fix."""


class VagusError(Exception):
    """Something could not be done. The command line prints the message and exits with 1."""

    exit_status = 1


class ConfigError(VagusError):
    """A config file, a flag or an argument is wrong. The command line exits with 2."""

    exit_status = 2
