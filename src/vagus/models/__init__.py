"""Language models, hosted or embedded, behind one `Model` protocol.

Start at `model` for the protocol, and at `opening` for how a config becomes a model. `remote` holds
what all HTTP providers share. Vagus speaks three wire formats itself, in `chat`, `responses` and
`anthropic`, and leaves the others to `pydantic_ai`, in `direct`. `embedded` runs a model on this
machine.
"""
