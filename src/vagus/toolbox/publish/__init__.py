"""The `publish` server: puts a folder live on a target that the config names."""
