"""ShareGPT's two kinds with tools, written from their formats."""

import json

from common import ANSWER, CALLS, GPT, SYSTEM, TASK, THOUGHT, Call, Json, write, write_lines


def turn(speaker: str, value: str) -> Json:
    return {"from": speaker, "value": value}


def invocation(call: Call) -> str:
    return json.dumps({"name": call.name, "arguments": call.arguments})


def tagged(tag: str, text: str) -> str:
    return f"<{tag}>\n{text}\n</{tag}>"


def llama_factory() -> Json:
    turns = [turn("human", TASK)]
    for call in CALLS:
        turns += [turn("function_call", invocation(call)), turn("observation", call.result)]
    tools = json.dumps([call.definition for call in CALLS])
    return {"conversations": [*turns, turn("gpt", ANSWER)], "system": SYSTEM, "tools": tools}


def hermes() -> Json:
    tools = json.dumps([{"type": "function", "function": call.definition} for call in CALLS])
    example = tagged("tool_call", '{"name": <function-name>, "arguments": <args-dict>}')
    system = f"{SYSTEM}\n{tagged('tools', tools)}\nPut each call in <tool_call></tool_call> tags:\n{example}"
    turns = [turn("system", system), turn("human", TASK)]
    for call, thought in zip(CALLS, [tagged("think", THOUGHT) + "\n", ""], strict=True):
        response = json.dumps({"tool_call_id": f"call_{call.number}", "name": call.name, "content": call.result})
        turns += [
            turn("gpt", thought + tagged("tool_call", invocation(call))),
            turn("tool", tagged("tool_response", response)),
        ]
    turns.append(turn("gpt", ANSWER))
    return {"conversations": turns, "timestamp": "2026-01-01T00:00:00.000001", "model": GPT, "completed": True}


def main() -> None:
    write("sharegpt-llama-factory.json", [llama_factory()])
    write_lines("sharegpt-hermes.jsonl", [hermes()])


if __name__ == "__main__":
    main()
