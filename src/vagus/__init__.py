"""Vagus connects any language model to any tool over the Model Context Protocol."""
