"""`vagus chat`: a prompt, slash commands, and each turn drawn as it happens."""
