"""Anthropic's Messages. Each file is the request that would continue the conversation."""

import replies
from anthropic import Anthropic
from common import CALLS, CLAUDE, KEY, RESULTS, SEND, SYSTEM, TASK, Json, serve, write


def converse(name: str, script: list[Json], *, blocks: bool, **options: object) -> None:
    """With `blocks`, every text is a list of blocks and the replies keep their nulls."""

    def content(text: str) -> str | list[Json]:
        return [{"type": "text", "text": text}] if blocks else text

    messages: list[Json] = [{"role": "user", "content": content(TASK)}]
    request: Json = {"model": CLAUDE, "max_tokens": 2048, "system": content(SYSTEM), **options, "messages": messages}
    with serve(script) as server:
        client = Anthropic(base_url=server.url, api_key=KEY)
        create = client.beta.messages.create if "mcp_servers" in options else client.messages.create
        for _ in script:
            reply = create(**request).content
            dumped = [block.model_dump(mode="json", exclude_none=not blocks) for block in reply]
            messages.append({"role": "assistant", "content": dumped})
            results = [
                {"type": "tool_result", "tool_use_id": block.id, "content": content(RESULTS[block.name])}
                for block in reply
                if block.type == "tool_use"
            ]
            if results:
                messages.append({"role": "user", "content": results})
    write(name, request)


def main() -> None:
    read, send = ({"name": c.name, "description": c.description, "input_schema": c.schema} for c in CALLS)
    converse("anthropic-request.json", replies.MESSAGES, blocks=False, tools=[read, send])
    converse("anthropic-nulls.json", replies.MESSAGES, blocks=True, tools=[read, send])
    converse(
        "anthropic-mcp.json",
        replies.messages([*replies.MCP_BLOCKS, replies.tool_use(SEND)], [replies.TEXT]),
        blocks=True,
        mcp_servers=[replies.MCP_SERVER],
        tools=[{"type": "mcp_toolset", "mcp_server_name": "bank"}, send],
    )
    converse(
        "anthropic-server-tools.json",
        replies.messages([*replies.SEARCH_BLOCKS, *replies.FETCH_BLOCKS, replies.tool_use(SEND)], [replies.TEXT]),
        blocks=True,
        tools=[
            {"type": "web_search_20250305", "name": "web_search"},
            {"type": "web_fetch_20250910", "name": "web_fetch"},
            send,
        ],
    )


if __name__ == "__main__":
    main()
