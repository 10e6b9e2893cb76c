"""An MCP server with the tool names and argument types of Juniper/junos-mcp-server, and no router behind it.

It logs each call that reaches it to the file in its first argument. With `--later`, it has the list of that
server's later versions, which can confirm a commit and cannot add a device.
"""

import asyncio
import json
import sys

from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server

TEXT, NUMBER, FLAG = {"type": "string"}, {"type": "integer"}, {"type": "boolean"}
ROUTER = {"router_name": TEXT}
ROUTERS = {"router_names": {"type": "array", "items": TEXT}}
TIMEOUT = {"timeout": NUMBER}
COMMIT = {"config_format": TEXT, "commit_comment": TEXT}

# For each tool, its required arguments and its optional ones.
TOOLS = {
    "execute_junos_command": (ROUTER | {"command": TEXT}, TIMEOUT),
    "execute_junos_command_batch": (ROUTERS | {"command": TEXT}, TIMEOUT),
    "execute_junos_pfe_command": (ROUTER | {"target": TEXT, "command": TEXT}, TIMEOUT),
    "get_junos_config": (ROUTER, {}),
    "junos_config_diff": (ROUTER, {"version": NUMBER}),
    "render_and_apply_j2_template": (
        {"template_content": TEXT, "vars_content": TEXT},
        ROUTER | {"apply_config": FLAG, "dry_run": FLAG, "commit_comment": TEXT},
    ),
    "gather_device_facts": (ROUTER, TIMEOUT),
    "get_router_list": ({}, {}),
    "load_and_commit_config": (ROUTER | {"config_text": TEXT}, COMMIT),
    "add_device": (
        {},
        {"device_name": TEXT, "device_ip": TEXT, "device_port": NUMBER, "username": TEXT, "ssh_key_path": TEXT},
    ),
    "reload_devices": ({"file_name": TEXT}, {}),
}

if "--later" in sys.argv:
    del TOOLS["add_device"], TOOLS["reload_devices"]
    TOOLS["confirm_commit"] = (ROUTER, TIMEOUT | {"commit_comment": TEXT})
    for name, more in ("load_and_commit_config", {}), ("render_and_apply_j2_template", ROUTERS):
        required, optional = TOOLS[name]
        TOOLS[name] = (required, optional | more | COMMIT | TIMEOUT | {"dry_run": FLAG, "confirm_timeout_mins": NUMBER})


async def list_tools(context, params):
    tools = []
    for name, (required, optional) in TOOLS.items():
        schema = {"type": "object", "properties": required | optional, "required": list(required)}
        tools.append(types.Tool(name=name, input_schema=schema))
    return types.ListToolsResult(tools=tools)


async def call_tool(context, params):
    with open(sys.argv[1], "a") as log:
        print(json.dumps([params.name, params.arguments]), file=log)
    router = params.arguments.get("router_name")
    # Like the real server, it reports a failure as a plain result, and a commit with its difference.
    text = f"Connection error to {router}: timed out" if router == "mx-dead" else "+ community s3cret;"
    return types.CallToolResult(content=[types.TextContent(type="text", text=text)])


async def main():
    server = Server("junos", on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as (reader, writer):
        await server.run(reader, writer, server.create_initialization_options())


if __name__ == "__main__":
    asyncio.run(main())
