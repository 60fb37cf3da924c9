"""What the model reads: instructions, tools, pinned resources and the history, in that order.

`building` puts a request together from the other modules, and keeps it within the model's context.
"""
