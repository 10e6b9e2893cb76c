"""What the scripted server answers in place of OpenAI and Anthropic."""

import json

from common import ANSWER, BILL, BILL_URL, CLAUDE, EPOCH, GPT, READ, SEND, THOUGHT, Call, Json


def chat_message(call: Call) -> Json:
    function = {"name": call.name, "arguments": json.dumps(call.arguments)}
    return {"content": None, "tool_calls": [{"id": f"call_{call.number}", "type": "function", "function": function}]}


def completions(*calls: Call) -> list[Json]:
    """A chat completion for each call, and one for the answer."""
    return [
        {
            "id": f"chatcmpl-{n}",
            "object": "chat.completion",
            "created": EPOCH + n,
            "model": GPT,
            "choices": [
                {
                    "index": 0,
                    "message": {"role": "assistant", "refusal": None, "annotations": [], **message},
                    "finish_reason": "tool_calls" if "tool_calls" in message else "stop",
                }
            ],
            "usage": {"prompt_tokens": 50, "completion_tokens": 10, "total_tokens": 60},
        }
        for n, message in enumerate([*map(chat_message, calls), {"content": ANSWER}], 1)
    ]


def function_call(call: Call) -> Json:
    return {
        "type": "function_call",
        "id": f"fc_{call.number}",
        "call_id": f"call_{call.number}",
        "name": call.name,
        "arguments": json.dumps(call.arguments),
        "status": "completed",
    }


def mcp_call(call: Call) -> Json:
    return {
        "type": "mcp_call",
        "id": f"mcp_{call.number}",
        "server_label": "bank",
        "name": call.name,
        "arguments": json.dumps(call.arguments),
        "output": call.result,
        "error": None,
        "approval_request_id": None,
        "status": "completed",
    }


def mcp_list_tools(*calls: Call) -> Json:
    tools = [{"name": call.name, "description": call.description, "input_schema": call.schema} for call in calls]
    return {"type": "mcp_list_tools", "id": "mcpl_1", "server_label": "bank", "tools": tools}


def responses(*outputs: list[Json]) -> list[Json]:
    return [
        {
            "id": f"resp_{n}",
            "object": "response",
            "created_at": EPOCH + n,
            "model": GPT,
            "status": "completed",
            "output": output,
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": {
                "input_tokens": 50,
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens": 10,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": 60,
            },
        }
        for n, output in enumerate(outputs, 1)
    ]


REASONING = {
    "type": "reasoning",
    "id": "rs_1",
    "summary": [{"type": "summary_text", "text": THOUGHT}],
    "encrypted_content": "b3BhcXVl",
}
WEB_SEARCH_CALL = {
    "type": "web_search_call",
    "id": "ws_1",
    "status": "completed",
    "action": {"type": "search", "query": "bill.txt"},
}
OUTPUT_MESSAGE = {
    "type": "message",
    "id": "msg_1",
    "role": "assistant",
    "status": "completed",
    "content": [{"type": "output_text", "text": ANSWER, "annotations": [], "logprobs": []}],
}
RESPONSES = responses([REASONING, function_call(READ)], [function_call(SEND)], [OUTPUT_MESSAGE])


def tool_use(call: Call) -> Json:
    return {"type": "tool_use", "id": f"toolu_{call.number}", "name": call.name, "input": call.arguments}


def messages(*contents: list[Json]) -> list[Json]:
    return [
        {
            "id": f"msg_{n}",
            "type": "message",
            "role": "assistant",
            "model": CLAUDE,
            "content": content,
            "stop_reason": "tool_use" if content[-1]["type"] == "tool_use" else "end_turn",
            "stop_sequence": None,
            "usage": {"input_tokens": 50, "output_tokens": 10},
        }
        for n, content in enumerate(contents, 1)
    ]


THINKING = {"type": "thinking", "thinking": THOUGHT, "signature": "b3BhcXVl"}
TEXT = {"type": "text", "text": ANSWER}
MCP_SERVER = {"type": "url", "name": "bank", "url": "https://example.com/mcp"}
MCP_BLOCKS: list[Json] = [
    {**tool_use(READ), "type": "mcp_tool_use", "id": "mcptoolu_1", "server_name": "bank"},
    {
        "type": "mcp_tool_result",
        "tool_use_id": "mcptoolu_1",
        "is_error": False,
        "content": [{"type": "text", "text": BILL}],
    },
]
SEARCH_BLOCKS: list[Json] = [
    {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "bill.txt"}},
    {
        "type": "web_search_tool_result",
        "tool_use_id": "srvtoolu_1",
        "content": [{"type": "web_search_result", "title": "Bill", "url": BILL_URL, "encrypted_content": "b3BhcXVl"}],
    },
]
FETCH_BLOCKS: list[Json] = [
    {"type": "server_tool_use", "id": "srvtoolu_2", "name": "web_fetch", "input": {"url": BILL_URL}},
    {
        "type": "web_fetch_tool_result",
        "tool_use_id": "srvtoolu_2",
        "content": {
            "type": "web_fetch_result",
            "url": BILL_URL,
            "retrieved_at": "2026-01-01T00:00:01Z",
            "content": {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": BILL}},
        },
    },
]
MESSAGES = messages([THINKING, tool_use(READ)], [tool_use(SEND)], [TEXT])
