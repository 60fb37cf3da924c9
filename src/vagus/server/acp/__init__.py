"""`vagus acp`: the agent for editors, over the Agent Client Protocol.

Start with `agent`, which answers the editor's requests. Each of its sessions is a run, whose
`frontend` asks the editor for approvals and sends it the events as `updates` renders them.
"""
