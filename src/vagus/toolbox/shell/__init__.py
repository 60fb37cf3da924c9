"""The `shell` server, which runs commands and scripts in a sandbox. Start at `server.py`.

`scheduler` owns what is running, and `command` is the life of one command. That gets a sandbox from
`confinement`, a copy of the Git folder from `repository`, and a checkpoint from `checkpoints`.
"""
