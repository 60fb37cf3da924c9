"""Two ordinary MCP servers over Streamable HTTP: python servers.py monitoring|logs PORT."""

import csv
import sys
from pathlib import Path
from statistics import median
from typing import Literal

from mcp.server.mcpserver import MCPServer
from mcp_types import ToolAnnotations

HERE = Path(__file__).parent
READ_ONLY = ToolAnnotations(read_only_hint=True, open_world_hint=False)
Service = Literal["payment", "checkout", "search"]

monitoring = MCPServer("monitoring", log_level="WARNING")
logs = MCPServer("logs", log_level="WARNING")


@monitoring.tool(annotations=READ_ONLY)
def slow_periods(service: Service) -> str:
    """Find when a service was slow last night. Its logs tell why."""
    with (HERE / "latency.csv").open(encoding="utf-8") as file:
        times = {row["time"]: int(row[service]) for row in csv.DictReader(file)}
    usual = median(times.values())
    slow = [f"{time}: {value} ms" for time, value in times.items() if value > 3 * usual]
    return "\n".join([f"Usual p99 latency: {usual:.0f} ms. Slow at:", *(slow or ["no time"])])


@logs.tool(annotations=READ_ONLY)
def read_log(service: Service) -> str:
    """Read last night's log of a service, with its warnings and errors."""
    lines = (HERE / "services.log").read_text(encoding="utf-8").splitlines()
    return "\n".join(line for line in lines if f" {service} " in line)


if __name__ == "__main__":
    name, port = sys.argv[1:]
    server = {"monitoring": monitoring, "logs": logs}[name]
    server.run("streamable-http", host="127.0.0.1", port=int(port))
