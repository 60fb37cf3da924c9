"""`python -m vagus` is the same as `vagus`."""

from vagus.cli import main

main()
