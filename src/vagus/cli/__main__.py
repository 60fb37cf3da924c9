"""`python -m vagus.cli`, which programs written for release 0.1.0 use."""

from vagus.cli import main

main()
