"""What a Python program meets beside the `Host`: its functions as tools, and runs as results."""
