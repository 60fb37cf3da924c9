"""Language models, hosted or embedded, behind one `Model` protocol.

Start at `model` for the protocol, and at `opening` for how a config becomes a model. `remote` holds
what all HTTP providers share, over the wire formats in `chat` and `direct`. `embedded` runs a model
on this machine.
"""
