"""Pydantic AI 1, which answers an invalid call with a `retry-prompt` part. It needs `requirements-old.txt`."""

import json

import replies
from common import GPT, INVALID, KEY, READ, SEND, SYSTEM, TASK, read_file, send_money, serve, write
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider


def main() -> None:
    with serve(replies.completions(READ, INVALID, SEND)) as server:
        model = OpenAIChatModel(GPT, provider=OpenAIProvider(base_url=server.url, api_key=KEY))
        agent = Agent(model, system_prompt=SYSTEM, tools=[read_file, send_money], instrument=False)
        write("pydantic-ai-retry-prompt.json", json.loads(agent.run_sync(TASK).all_messages_json()))


if __name__ == "__main__":
    main()
