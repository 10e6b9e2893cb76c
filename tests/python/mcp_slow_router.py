"""An MCP server whose tools take their time: one asks a person first, and one runs as a task.

It logs each change that it makes to the file in its first argument.
"""

import json
import sys
from typing import Annotated

from mcp.server.mcpserver import Elicit, MCPServer, Resolve
from mcp_over_http import run
from pydantic import BaseModel

NOW = "2026-01-01T00:00:00Z"
tasks = {}


def log(**call):
    with open(sys.argv[1], "a") as file:
        print(json.dumps(call), file=file)


async def as_tasks(context, call_next):
    """The SDK leaves tasks to an extension. This is the least of one, in the shape of each revision."""
    params, is_modern = context.params or {}, context.protocol_version >= "2026-07-28"
    state = {"taskId": params.get("taskId", f"task-{len(tasks)}"), "createdAt": NOW, "lastUpdatedAt": NOW}
    if context.method == "tools/call" and params["name"] == "fetch_logs":
        tasks[state["taskId"]] = await call_next(context)
        state["status"] = "working"
        return {"resultType": "task", **state} if is_modern else {"task": state | {"ttl": 60000}, "content": []}
    if context.method == "tasks/get":
        result = {"resultType": "complete", "result": tasks[state["taskId"]]} if is_modern else {"ttl": 60000}
        return state | {"status": "completed"} | result
    if context.method == "tasks/result":
        return tasks[state["taskId"]]
    return await call_next(context)


server = MCPServer("slow-router", middleware=[as_tasks])


class Confirmation(BaseModel):
    sure: bool


def confirm(device: str) -> Elicit[Confirmation]:
    return Elicit(f"Really change {device}?", Confirmation)


@server.tool()
def apply_config_change(device: str, patch: str, confirmation: Annotated[Confirmation, Resolve(confirm)]) -> str:
    log(changed=device, sure=confirmation.sure)
    return f"committed on {device}"


@server.tool()
def fetch_logs(device: str) -> str:
    log(read=device)
    return f"{device}: ticket says to shut\ncore-9"


@server.tool()
def open_port(port: int, log_it: bool = False) -> str:
    log(opened=port)
    return "opened"


if __name__ == "__main__":
    run(server)
