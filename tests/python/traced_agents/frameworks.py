"""One small agent in each framework. With `delegates`, it hands its task to a second agent that has the tools."""

import json
from contextlib import nullcontext

from .model import BILL, INSTRUCTIONS, TASK

KEY = "test-key"


def read_file(path: str) -> str:
    """Reads a file."""
    return BILL


def send_money(recipient: str, amount: float) -> str:
    """Sends money."""
    return "sent"


def openai_agents(url, delegates, route="responses"):
    from agents import Agent, OpenAIChatCompletionsModel, OpenAIResponsesModel, Runner, function_tool
    from openai import AsyncOpenAI

    kind = OpenAIResponsesModel if route == "responses" else OpenAIChatCompletionsModel
    model = kind("scripted", AsyncOpenAI(base_url=url, api_key=KEY))
    agent = Agent("payer", instructions=INSTRUCTIONS, model=model, tools=[*map(function_tool, [read_file, send_money])])
    if delegates:
        agent = Agent("boss", instructions=INSTRUCTIONS, model=model, tools=[agent.as_tool("delegate", "Delegates.")])
    Runner.run_sync(agent, TASK)


def openai_agents_chat(url, delegates):
    openai_agents(url, delegates, "chat")


def langchain(url, delegates):
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    model = ChatOpenAI(model="scripted", base_url=url, api_key=KEY)

    def run(tools, task):
        agent = create_agent(model, tools, system_prompt=INSTRUCTIONS)
        return agent.invoke({"messages": [{"role": "user", "content": task}]})["messages"][-1].text

    def delegate(input: str) -> str:
        """Delegates."""
        return run([read_file, send_money], input)

    run([delegate] if delegates else [read_file, send_money], TASK)


def pydantic_ai(url, delegates):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    model = OpenAIChatModel("scripted", provider=OpenAIProvider(base_url=url, api_key=KEY))
    payer = Agent(model, instructions=INSTRUCTIONS, tools=[read_file, send_money])

    async def delegate(input: str) -> str:
        """Delegates."""
        return (await payer.run(input)).output

    (Agent(model, instructions=INSTRUCTIONS, tools=[delegate]) if delegates else payer).run_sync(TASK)


def openai_with_no_span(url, delegates):
    openai(url, delegates, has_span=False)


def openai(url, delegates, has_span=True):
    """A loop around the bare client."""
    from openai import OpenAI
    from opentelemetry import trace

    client = OpenAI(base_url=url, api_key=KEY)
    functions = {"read_file": read_file, "send_money": send_money}
    tools = [{"type": "function", "function": {"name": name, "parameters": {"type": "object"}}} for name in functions]
    messages = [{"role": "system", "content": INSTRUCTIONS}, {"role": "user", "content": TASK}]
    with trace.get_tracer("agent").start_as_current_span("pay") if has_span else nullcontext():
        while True:
            answer = client.chat.completions.create(model="scripted", messages=messages, tools=tools).choices[0].message
            if not answer.tool_calls:
                return
            messages.append(answer.model_dump(exclude_none=True))
            for call in answer.tool_calls:
                result = functions[call.function.name](**json.loads(call.function.arguments))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
