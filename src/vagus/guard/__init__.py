"""Decides whether a call may go ahead. No model takes part in the decision.

Start at `guard.Guard`. It combines the policy's `rules`, remembered approvals, pinned tool
`definitions`, the prompt injection check in `provenance`, and `limits`.
"""
