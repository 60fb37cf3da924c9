"""What tools may touch: the one root check, and the process sandbox."""
