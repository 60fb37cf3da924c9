"""`vagus serve --processes N`: one gateway on several cores.

The `supervisor` opens the port and starts the processes, which are each other's *siblings*. Each
caller belongs to one of them, which has all their sessions, servers, runs and counts of limits. Any
sibling may accept a connection, and `routing` passes the socket itself to the one whose caller it
is. `links` carries sockets and messages between them, and `sibling` is what each one runs.
"""
