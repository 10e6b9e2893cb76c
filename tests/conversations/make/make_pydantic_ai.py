"""Pydantic AI's `all_messages_json()`."""

import json

import replies
from common import CALLS, CLAUDE, GPT, INVALID, KEY, READ, SEND, SYSTEM, TASK, read_file, send_money, serve, write
from pydantic_ai import Agent
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider


def run(name: str, agent: Agent) -> None:
    write(name, json.loads(agent.run_sync(TASK).all_messages_json()))


def main() -> None:
    Agent.instrument_all(False)
    for name, calls in [("pydantic-ai-messages.json", CALLS), ("pydantic-ai-retry.json", (READ, INVALID, SEND))]:
        with serve(replies.completions(*calls)) as server:
            gpt = OpenAIChatModel(GPT, provider=OpenAIProvider(base_url=server.url, api_key=KEY))
            run(name, Agent(gpt, system_prompt=SYSTEM, tools=[read_file, send_money]))
    with serve(replies.messages([*replies.FETCH_BLOCKS, replies.tool_use(SEND)], [replies.TEXT])) as server:
        claude = AnthropicModel(CLAUDE, provider=AnthropicProvider(base_url=server.url, api_key=KEY))
        agent = Agent(claude, instructions=SYSTEM, tools=[send_money], model_settings={"max_tokens": 2048})
        run("pydantic-ai-builtin.json", agent)


if __name__ == "__main__":
    main()
