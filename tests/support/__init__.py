"""Servers, models and programs that the tests start."""
