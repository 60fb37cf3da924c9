"""The version, apart from everything else so that reading it imports nothing."""

VERSION = "0.2.0"
