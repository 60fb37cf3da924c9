"""The commands that change or check the config: one module for each, and what they share."""
