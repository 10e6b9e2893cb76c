"""OpenAI's Chat Completions, Responses and Agents SDK."""

from typing import Any

import agents
import replies
from common import CALLS, GPT, KEY, READ, RESULTS, SEND, SYSTEM, TASK, Json, read_file, send_money, serve, write
from openai import AsyncOpenAI, OpenAI

MCP = {"type": "mcp", "server_label": "bank", "server_url": "https://example.com/mcp", "require_approval": "never"}


def chat(name: str, exclude_none: bool) -> None:
    messages: list[Any] = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": TASK}]
    tools: list[Any] = [{"type": "function", "function": call.definition} for call in CALLS]
    script = replies.completions(*CALLS)
    with serve(script) as server:
        client = OpenAI(base_url=server.url, api_key=KEY)
        for _ in script:
            message = client.chat.completions.create(model=GPT, messages=messages, tools=tools).choices[0].message
            messages.append(message.model_dump(exclude_none=exclude_none))
            for call in message.tool_calls or []:
                messages.append({"role": "tool", "tool_call_id": call.id, "content": RESULTS[call.function.name]})
    write(name, messages)


def responses(name: str, script: list[Json], tools: list[Any], exclude_none: bool) -> None:
    """Write the request that would continue the conversation."""
    items: list[Any] = [{"role": "user", "content": TASK}]
    request: Json = {"model": GPT, "instructions": SYSTEM, "tools": tools, "input": items}
    with serve(script) as server:
        client = OpenAI(base_url=server.url, api_key=KEY)
        for _ in script:
            for item in client.responses.create(**request).output:
                items.append(item.model_dump(exclude_none=exclude_none))
                if item.type == "function_call":
                    items.append(
                        {"type": "function_call_output", "call_id": item.call_id, "output": RESULTS[item.name]}
                    )
    write(name, request)


def response() -> None:
    """One Response holds both calls and their results only when the server runs the tools."""
    output = [replies.mcp_list_tools(*CALLS), replies.REASONING, *map(replies.mcp_call, CALLS), replies.OUTPUT_MESSAGE]
    with serve([{**replies.responses(output)[0], "instructions": SYSTEM, "tools": [MCP]}]) as server:
        client = OpenAI(base_url=server.url, api_key=KEY)
        reply = client.responses.create(model=GPT, instructions=SYSTEM, input=TASK, tools=[MCP])
    write("responses-response.json", reply.model_dump(mode="json"))


def agent() -> None:
    agents.set_tracing_disabled(True)
    with serve(replies.RESPONSES) as server:
        model = agents.OpenAIResponsesModel(GPT, AsyncOpenAI(base_url=server.url, api_key=KEY))
        tools = [agents.function_tool(read_file), agents.function_tool(send_money)]
        result = agents.Runner.run_sync(agents.Agent("banking", instructions=SYSTEM, model=model, tools=tools), TASK)
    write("responses-agents.json", result.to_input_list())


def main() -> None:
    chat("openai-chat-nulls.json", exclude_none=False)
    chat("openai-chat-plain.json", exclude_none=True)
    read, send = ({"type": "function", **call.definition} for call in CALLS)
    responses("responses-request.json", replies.RESPONSES, [read, send], exclude_none=True)
    responses("responses-nulls.json", replies.RESPONSES, [read, send], exclude_none=False)
    hosted = [replies.mcp_list_tools(READ), replies.mcp_call(READ), replies.WEB_SEARCH_CALL]
    script = replies.responses([*hosted, replies.function_call(SEND)], [replies.OUTPUT_MESSAGE])
    responses("responses-mcp.json", script, [MCP, {"type": "web_search"}, send], exclude_none=False)
    response()
    agent()


if __name__ == "__main__":
    main()
