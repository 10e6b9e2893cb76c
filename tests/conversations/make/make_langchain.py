"""LangChain's three serializations of an agent's messages."""

import replies
from common import CALLS, CLAUDE, GPT, KEY, SEND, SYSTEM, TASK, read_file, send_money, serve, write
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_core.language_models import BaseChatModel
from langchain_core.load import dumpd
from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage, messages_to_dict
from langchain_openai import ChatOpenAI
from langsmith import tracing_context


def run(model: BaseChatModel) -> list[BaseMessage]:
    # The agent's own `system_prompt` would not be among the messages that it returns.
    prompt = [SystemMessage(SYSTEM), HumanMessage(TASK)]
    with tracing_context(enabled=False):
        return create_agent(model, [read_file, send_money]).invoke({"messages": prompt})["messages"]


def main() -> None:
    with serve(replies.completions(*CALLS)) as server:
        messages = run(ChatOpenAI(model=GPT, base_url=server.url, api_key=KEY, use_responses_api=False))
    write("langchain-dict.json", messages_to_dict(messages))
    write("langchain-dumpd.json", dumpd({"messages": messages}))
    write("langchain-model-dump.json", [message.model_dump() for message in messages])
    with serve(replies.MESSAGES) as server:
        messages = run(ChatAnthropic(model=CLAUDE, base_url=server.url, api_key=KEY, max_tokens=2048))
    write("langchain-anthropic.json", messages_to_dict(messages))
    with serve(replies.RESPONSES) as server:
        messages = run(ChatOpenAI(model=GPT, base_url=server.url, api_key=KEY, use_responses_api=True))
    write("langchain-responses.json", messages_to_dict(messages))
    with serve(replies.messages([*replies.MCP_BLOCKS, replies.tool_use(SEND)], [replies.TEXT])) as server:
        options = {"output_version": "v1", "mcp_servers": [replies.MCP_SERVER], "betas": ["mcp-client-2025-11-20"]}
        messages = run(ChatAnthropic(model=CLAUDE, base_url=server.url, api_key=KEY, max_tokens=2048, **options))
    write("langchain-standard-blocks.json", messages_to_dict(messages))


if __name__ == "__main__":
    main()
