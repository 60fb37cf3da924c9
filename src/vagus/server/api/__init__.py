"""The HTTP API and the console. `vagus serve` hands `app.App` every path that is not its own."""
