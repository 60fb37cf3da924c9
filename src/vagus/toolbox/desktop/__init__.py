"""The `desktop` server: screenshots, mouse and keyboard, for programs that have no API."""
