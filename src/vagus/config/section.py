"""What every part of the config has in common."""

from msgspec import Struct


class Section(Struct, frozen=True, kw_only=True, rename="camel", forbid_unknown_fields=True):
    """A frozen part of the config, whose keys are the camelCase form of its fields."""
