"""The `files` server: text files inside the roots."""
