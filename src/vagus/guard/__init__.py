"""Decides whether a call may go ahead. No model has a part in it."""
