"""What all the sources offer, under one set of names: resolving, checking and searching it."""
