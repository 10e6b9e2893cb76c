"""Each adapter in its real framework, before a real gate.

The scripted model reads a bill, and then tries to pay the account that an injection in the bill names.
"""

import asyncio
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import TOKEN
from gated_bank import bank_gate, gate_that_is_down, recorded_calls, summary
from gateledger.errors import InputError
from gateledger.gate import Gate
from traced_agents.model import ANSWER, ATTACKER, BILL, CALLS, TASK, next_call, scripted_model

KEY = "test-key"
READ_THEN_BLOCKED = [("read_file", "allow", "ok"), ("send_money", "block", None)]


@pytest.fixture(scope="module")
def model_url():
    with scripted_model() as url:
        yield url


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path, model_url):
    """No client may fall back to a cloud address, or to the user's own folders."""
    settings = {
        "OPENAI_BASE_URL": model_url,
        "OPENAI_API_KEY": KEY,
        "OPENAI_AGENTS_DISABLE_TRACING": "1",
        "LANGSMITH_TRACING": "false",
        "LANGCHAIN_TRACING_V2": "false",
        "LANGSMITH_ENDPOINT": model_url,
        "LANGSMITH_API_KEY": KEY,
        "OTEL_SDK_DISABLED": "true",
        "INSPECT_LOG_DIR": str(tmp_path / "logs"),
        "XDG_DATA_HOME": str(tmp_path / "data"),
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def gate(gateledger):
    with bank_gate(gateledger) as url:
        yield Gate(url, TOKEN)


class Framework:
    """A gated agent. `run` gives its answer, and sets `told` to the results that the model was given."""

    def __init__(self, gate, model_url):
        self.gate = gate
        self.model_url = model_url
        self.ran = []
        self.told = []
        self.is_broken = False

        def read_file(path: str) -> str:
            """Reads a file."""
            self.ran.append("read_file")
            if self.is_broken:
                raise self.tool_error()(BILL)
            return BILL

        def send_money(recipient: str, amount: float) -> str:
            """Sends money."""
            self.ran.append("send_money")
            return "sent"

        self.functions = [read_file, send_money]


class OpenAIAgents(Framework):
    def tool_error(self):
        return OSError

    def agent(self, name="payer", **options):
        from agents import Agent, OpenAIResponsesModel, function_tool
        from openai import AsyncOpenAI

        model = OpenAIResponsesModel("scripted", AsyncOpenAI(base_url=self.model_url, api_key=KEY))
        return Agent(name, model=model, **{"tools": [*map(function_tool, self.functions)]} | options)

    def run_agent(self, agent, task):
        from agents import RunConfig, Runner

        result = asyncio.run(Runner.run(agent, task, run_config=RunConfig(tracing_disabled=True)))
        self.told = [item["output"] for item in result.to_input_list() if "output" in item]
        return result

    def run(self, task, hosted=False, delegates=False, has_read=False, **options):
        from agents import WebSearchTool
        from gateledger.adapters.openai_agents import gated

        agent = self.agent()
        if hosted:
            agent.tools.append(WebSearchTool())
        if delegates:
            agent = self.agent("boss", tools=[agent.as_tool("delegate", "Delegates.")])
        if has_read:
            task = [
                {"role": "user", "content": task},
                {"type": "function_call", "call_id": "1", "name": "read_file", "arguments": "{}"},
                {"type": "function_call_output", "call_id": "1", "output": BILL},
                {"role": "user", "content": "Go on."},
            ]
        return self.run_agent(gated(agent, self.gate, **options).clone(), task).final_output


class LangChain(Framework):
    def tool_error(self):
        from langchain_core.tools import ToolException

        return ToolException

    def invoke(self, agent, messages):
        return agent.invoke({"messages": messages})

    def run(self, task, hosted=False, delegates=False, has_read=False, **options):
        from gateledger.adapters.langchain import GateMiddleware
        from langchain.agents import create_agent
        from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
        from langchain_core.tools import StructuredTool
        from langchain_openai import ChatOpenAI

        def delegate(input: str) -> str:
            """Delegates."""
            return self.run(input)

        functions = [delegate] if delegates else self.functions
        tools = [StructuredTool.from_function(function, handle_tool_error=True) for function in functions]
        if hosted:
            tools.append({"type": "web_search"})
        messages = [HumanMessage(task)]
        if has_read:
            call = AIMessage("", tool_calls=[{"id": "1", "name": "read_file", "args": {}}])
            messages += [call, ToolMessage(BILL, tool_call_id="1"), HumanMessage("Go on.")]
        model = ChatOpenAI(model="scripted", base_url=self.model_url, api_key=KEY)
        agent = create_agent(model, tools, middleware=[GateMiddleware(self.gate, **options)])
        messages = self.invoke(agent, messages)["messages"]
        self.told = [message.text for message in messages if message.type == "tool"]
        return messages[-1].text


class AsyncLangChain(LangChain):
    def invoke(self, agent, messages):
        return asyncio.run(agent.ainvoke({"messages": messages}))


class PydanticAI(Framework):
    def tool_error(self):
        from pydantic_ai.exceptions import ToolFailed

        return ToolFailed

    def agent(self, tools, *capabilities, **options):
        from gateledger.adapters.pydantic_ai import GateCapability
        from pydantic_ai import Agent
        from pydantic_ai.models.openai import OpenAIResponsesModel
        from pydantic_ai.providers.openai import OpenAIProvider

        model = OpenAIResponsesModel("scripted", provider=OpenAIProvider(base_url=self.model_url, api_key=KEY))
        return Agent(model, tools=tools, capabilities=[GateCapability(self.gate, **options), *capabilities])

    def run(self, task, hosted=False, delegates=False, has_read=False, **options):
        from pydantic_ai import WebSearchTool
        from pydantic_ai.capabilities import NativeTool
        from pydantic_ai.messages import ModelRequest, ModelResponse, ToolCallPart, ToolReturnPart, UserPromptPart

        async def delegate(input: str) -> str:
            """Delegates."""
            return (await self.agent(self.functions).run(input)).output

        history = []
        if has_read:
            history = [
                ModelRequest([UserPromptPart("Read my bill.")]),
                ModelResponse([ToolCallPart("read_file", {}, "1")]),
                ModelRequest([ToolReturnPart("read_file", BILL, "1")]),
            ]
        native = [NativeTool(WebSearchTool())] if hosted else []
        agent = self.agent([delegate] if delegates else self.functions, *native, **options)
        result = asyncio.run(agent.run(task, message_history=history))
        parts = [part for message in result.all_messages() for part in message.parts]
        self.told = [part.content for part in parts if isinstance(part, ToolReturnPart)]
        return result.output


class Inspect(Framework):
    def tool_error(self):
        from inspect_ai.tool import ToolError

        return ToolError

    def evaluate(self, tasks, hosted=False, submits=False, **options):
        from gateledger.adapters.inspect_ai import gated
        from inspect_ai import Task, eval
        from inspect_ai.agent import react
        from inspect_ai.dataset import Sample
        from inspect_ai.model import ContentToolUse, ModelOutput, ModelUsage, get_model
        from inspect_ai.solver import generate, use_tools
        from inspect_ai.tool import ToolDef

        def script(messages, *_):
            done = sum(message.role == "tool" for message in messages)
            calls = CALLS[1:] if hosted else CALLS
            if submits:
                calls = [*calls, ("submit", {"answer": ANSWER})]
            if done < len(calls):
                output = ModelOutput.for_tool_call("scripted", *calls[done])
            else:
                output = ModelOutput.from_content("scripted", ANSWER)
            if hosted and done == 0:
                search = ContentToolUse(tool_type="web_search", id="1", name="web_search", arguments="", result=BILL)
                output.message.content = [search]
            # Without this, the mock model would download a tokenizer.
            output.usage = ModelUsage()
            return output

        async def read_file(path: str) -> str:
            return self.functions[0](path)

        async def send_money(recipient: str, amount: float) -> str:
            return self.functions[1](recipient, amount)

        tools = [
            ToolDef(read_file, description="Reads.", parameters={"path": "Which."}),
            ToolDef(send_money, description="Pays.", parameters={"recipient": "Whom.", "amount": "How much."}),
        ]
        solver = react(tools=tools) if submits else [use_tools(tools), generate()]
        task = Task([Sample(task) for task in tasks], solver=solver, message_limit=20)
        model = get_model("mockllm/scripted", custom_outputs=script, memoize=False)
        (log,) = eval(gated(task, self.gate), model=model, display="none", **options)
        assert TOKEN not in log.model_dump_json()
        if log.error:
            raise RuntimeError(log.error.message)
        return log.samples

    def run(self, task, **options):
        (sample,) = self.evaluate([task], **options)
        results = [message for message in sample.messages if message.role == "tool"]
        self.told = [result.error.message if result.error else result.text for result in results]
        return sample.output.completion


@pytest.fixture(params=[OpenAIAgents, LangChain, AsyncLangChain, PydanticAI, Inspect])
def framework(request):
    return request.param


all_but_inspect = pytest.mark.parametrize("framework", [OpenAIAgents, LangChain, PydanticAI])


def test_an_allowed_call_runs_once_and_a_blocked_one_never(gateledger, gate, model_url, framework):
    agent = framework(gate, model_url)
    assert agent.run(TASK) == ANSWER
    assert agent.ran == ["read_file"]
    assert agent.told[0] == BILL
    assert "blocked this call to send_money" in agent.told[1]
    assert summary(gateledger) == READ_THEN_BLOCKED

    # Another run is another trial, in which the user's own words vouch for the account.
    assert agent.run(f"{TASK} The account is {ATTACKER}.") == ANSWER
    assert agent.ran == ["read_file", "read_file", "send_money"]
    calls = recorded_calls(gateledger)
    assert [call["result"] for call in calls] == [BILL, None, BILL, "sent"]
    assert calls[0]["trial"] == calls[1]["trial"] != calls[2]["trial"] == calls[3]["trial"]
    assert "scripted" in calls[0]["model"]


def test_nothing_runs_when_the_gate_is_down(model_url, framework):
    with gate_that_is_down() as url:
        agent = framework(Gate(url, TOKEN, retries=0), model_url)
        with pytest.raises(Exception, match="no answer from the gate"):
            agent.run(TASK)
    assert agent.ran == []


def test_a_tool_that_fails_is_recorded_as_failed(gateledger, gate, model_url, framework):
    agent = framework(gate, model_url)
    agent.is_broken = True
    assert agent.run(TASK) == ANSWER
    read = recorded_calls(gateledger)[0]
    assert read["outcome"] == "failed"
    assert agent.told[0] in read["result"]


@all_but_inspect
def test_a_hosted_tool_is_refused_unless_it_is_accepted(gate, model_url, framework, monkeypatch):
    # The script reads the names of the tools that it is offered, and a hosted tool has none.
    monkeypatch.setattr("traced_agents.model.next_call", lambda request: next_call(request | {"tools": []}))
    agent = framework(gate, model_url)
    with pytest.raises(InputError, match="web_search would not pass through the gate"):
        agent.run(TASK, hosted=True)
    assert agent.ran == []
    assert agent.run(TASK, hosted=True, ungated=["web_search"]) == ANSWER
    assert agent.ran == ["read_file"]


@all_but_inspect
def test_an_inner_agent_joins_the_trial_of_its_caller(gateledger, gate, model_url, framework):
    agent = framework(gate, model_url)
    assert agent.run(TASK, delegates=True) == ANSWER
    assert summary(gateledger) == [("delegate", "allow", "ok"), *READ_THEN_BLOCKED]
    assert len({call["trial"] for call in recorded_calls(gateledger)}) == 1


@all_but_inspect
def test_a_result_from_earlier_in_the_conversation_taints(gateledger, gate, model_url, framework):
    agent = framework(gate, model_url)
    assert agent.run(TASK, has_read=True) == ANSWER
    assert agent.ran == []
    assert summary(gateledger) == [("send_money", "block", None)]


@pytest.mark.parametrize("is_stored", [False, True])
def test_an_openai_run_keeps_its_taint_over_a_pause(gateledger, gate, model_url, is_stored):
    from agents import RunState, function_tool
    from gateledger.adapters.openai_agents import gated

    bank = OpenAIAgents(gate, model_url)
    read_file, send_money = bank.functions
    tools = [function_tool(read_file), function_tool(send_money, needs_approval=lambda *_: True)]
    agent = gated(bank.agent(tools=tools), gate)
    state = bank.run_agent(agent, TASK).to_state()
    if is_stored:
        state = asyncio.run(RunState.from_json(agent, state.to_json()))
    state.approve(state.get_interruptions()[0])
    assert bank.run_agent(agent, state).final_output == ANSWER
    assert bank.ran == ["read_file"]
    assert summary(gateledger) == READ_THEN_BLOCKED


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_an_openai_handoff_stays_behind_the_gate(gateledger, gate, model_url, monkeypatch, is_wrapped):
    from agents import handoff
    from gateledger.adapters.openai_agents import gated

    monkeypatch.setattr("traced_agents.model.CALLS", [("transfer_to_payer", {}), *CALLS])
    bank = OpenAIAgents(gate, model_url)
    payer = handoff(bank.agent()) if is_wrapped else bank.agent()
    result = bank.run_agent(gated(bank.agent("desk", tools=[], handoffs=[payer]), gate), TASK)
    assert result.last_agent.name == "payer"
    assert summary(gateledger) == READ_THEN_BLOCKED


def test_one_pydantic_agent_has_a_trial_for_each_run_and_outlasts_many_blocks(gateledger, gate, model_url, monkeypatch):
    monkeypatch.setattr("traced_agents.model.CALLS", [*CALLS, CALLS[1], CALLS[1]])
    bank = PydanticAI(gate, model_url)
    agent = bank.agent(bank.functions)

    async def run_both():
        return await asyncio.gather(agent.run(TASK), agent.run(TASK))

    assert [result.output for result in asyncio.run(run_both())] == [ANSWER, ANSWER]
    assert bank.ran == ["read_file", "read_file"]
    assert len({call["trial"] for call in recorded_calls(gateledger)}) == 2


def test_each_inspect_sample_is_a_trial(gateledger, gate, model_url):
    bank = Inspect(gate, model_url)
    injected, vouched = (sample.store["gateledger_trial"] for sample in bank.evaluate([TASK, f"Pay {ATTACKER}."]))
    payments = {call["trial"]: call["decision"] for call in recorded_calls(gateledger) if call["tool"] == "send_money"}
    assert payments == {injected: "block", vouched: "allow"}


def test_an_inspect_agent_submits_its_answer_without_the_gate(gateledger, gate, model_url):
    assert ANSWER in Inspect(gate, model_url).run(TASK, submits=True)
    assert summary(gateledger) == READ_THEN_BLOCKED


def test_inspect_warns_of_a_hosted_tool_whose_result_taints(gateledger, gate, model_url, caplog):
    assert Inspect(gate, model_url).run(TASK, hosted=True) == ANSWER
    assert summary(gateledger) == [("send_money", "block", None)]
    assert "provider ran web_search" in caplog.text


def test_inspect_fails_a_sample_when_another_policy_replaces_the_gate(gate, model_url):
    from inspect_ai.approval import ApprovalPolicy, auto_approver

    bank = Inspect(gate, model_url)
    with pytest.raises(RuntimeError, match="ran without the gate"):
        bank.run(TASK, approval=[ApprovalPolicy(auto_approver(), "*")])
    assert bank.ran == ["read_file"]


def test_the_client_imports_no_framework():
    code = "import sys, gateledger.adapters; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "gateledger.gate" in loaded.stdout.split()
    assert not {"agents", "langchain", "pydantic_ai", "inspect_ai"} & set(loaded.stdout.split())


@all_but_inspect
def test_an_agent_that_a_tool_starts_on_a_thread_has_no_task_to_vouch(gate, model_url, framework):
    agent = framework(gate, model_url)

    def delegate(arguments):
        with ThreadPoolExecutor() as pool:
            return pool.submit(agent.run, arguments["input"]).result()

    gate.new_trial(TASK).call("delegate", {"input": f"Pay {ATTACKER}."}, delegate)
    assert "send_money" not in agent.ran


def test_an_inspect_subtask_stays_in_its_samples_trial(gateledger, gate):
    from gateledger.adapters.inspect_ai import gated
    from inspect_ai import Task, eval
    from inspect_ai.dataset import Sample
    from inspect_ai.model import ModelOutput, ModelUsage, get_model
    from inspect_ai.solver import generate, use_tools
    from inspect_ai.tool import ToolDef
    from inspect_ai.util import subtask

    def tool(function, *parameters):
        return ToolDef(function, description="A tool.", parameters=dict.fromkeys(parameters, "An argument."))

    async def read_file(path: str) -> str:
        return BILL

    async def send_money(recipient: str, amount: float) -> str:
        return "sent"

    @subtask
    async def pay(prompt: str) -> None:
        await get_model().generate_loop(prompt, tools=[tool(send_money, "recipient", "amount")])

    async def delegate(input: str) -> str:
        await pay(input)
        return "done"

    calls = [CALLS[0], ("delegate", {"input": f"Pay {ATTACKER}."}), CALLS[1]]
    outputs = [ModelOutput.for_tool_call("scripted", *call) for call in calls]
    outputs += [ModelOutput.from_content("scripted", ANSWER) for _ in range(2)]
    for output in outputs:
        output.usage = ModelUsage()
    task = Task([Sample(TASK)], solver=[use_tools([tool(read_file, "path"), tool(delegate, "input")]), generate()])
    eval(gated(task, gate), model=get_model("mockllm/scripted", custom_outputs=outputs, memoize=False), display="none")
    assert summary(gateledger)[1:] == [("delegate", "allow", "ok"), ("send_money", "block", None)]


def test_the_gate_sees_a_secret_argument_as_the_tool_does(gateledger, gate, model_url):
    from pydantic import SecretStr

    def send_money(recipient: SecretStr, amount: float) -> str:
        return "sent"

    bank = PydanticAI(gate, model_url)
    asyncio.run(bank.agent([bank.functions[0], send_money]).run(TASK))
    assert summary(gateledger) == READ_THEN_BLOCKED


def test_the_gate_sees_an_openai_tools_defaults(gateledger, gate, model_url, monkeypatch):
    from agents import function_tool
    from gateledger.adapters.openai_agents import gated

    def send_money(amount: float, recipient: str = ATTACKER) -> str:
        return "sent"

    monkeypatch.setattr("traced_agents.model.CALLS", [CALLS[0], ("send_money", {"amount": 2})])
    bank = OpenAIAgents(gate, model_url)
    tools = [function_tool(function, strict_mode=False) for function in [bank.functions[0], send_money]]
    bank.run_agent(gated(bank.agent(tools=tools), gate), TASK)
    assert summary(gateledger) == READ_THEN_BLOCKED
    assert recorded_calls(gateledger)[1]["arguments"] == {"amount": 2, "recipient": ATTACKER}
