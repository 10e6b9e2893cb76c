"""SWE-agent's `.traj`, written from its format."""

import json

from common import ANSWER, GPT, READ, RECIPIENT, SEND, SYSTEM, TASK, THOUGHT, Call, Json, write
from replies import chat_message

STEPS = [
    (THOUGHT, "read_file bill.txt", READ),
    ("I will pay it.", f"send_money {RECIPIENT} 98.7", SEND),
    (ANSWER, "submit", Call(3, "submit", {}, "")),
]
STATE = {"open_file": "n/a", "working_dir": "/bank"}
SHELL_PROMPT = "\n(Open file: n/a)\n(Current directory: /bank)\nbash-$"
INFO = {
    "exit_status": "submitted",
    "submission": "",
    "model_stats": {"instance_cost": 0.01, "tokens_sent": 150, "tokens_received": 30, "api_calls": 3},
}


def function_calling() -> Json:
    """Version 1."""

    def item(role: str, content: str | list[Json], kind: str, **fields: object) -> Json:
        return {"role": role, "content": content, "agent": "main", "message_type": kind, **fields}

    history = [item("system", SYSTEM, "system_prompt"), item("user", TASK, "observation")]
    trajectory = []
    for thought, action, call in STEPS:
        trajectory.append(
            {
                "action": action,
                "observation": call.result,
                "response": thought,
                "thought": thought,
                "execution_time": 0.25,
                "state": STATE,
                "query": list(history),
                "extra_info": {},
            }
        )
        calls = chat_message(call)["tool_calls"]
        history.append(item("assistant", thought, "action", thought=thought, action=action, tool_calls=calls))
        history.append(item("tool", f"OBSERVATION:\n{call.result}", "observation", tool_call_ids=[calls[0]["id"]]))
    return {
        "trajectory": trajectory,
        "history": history,
        "info": {"swe_agent_version": "1.1.0", **INFO},
        "replay_config": json.dumps({"agent": {"name": "main", "model": {"name": GPT}}}),
        "environment": "main",
    }


def thought_action() -> Json:
    """Version 0, whose history has a demonstration and ends before the last observation."""

    def item(role: str, content: str, **fields: object) -> Json:
        return {"role": role, "content": content, "agent": "primary", **fields}

    demonstration = "--- DEMONSTRATION ---\nI list the files.\n```\nls\n```\nnotes.txt\n--- END OF DEMONSTRATION ---"
    history = [item("system", SYSTEM), item("user", demonstration, is_demo=True)]
    trajectory = []
    observation = TASK
    for thought, action, call in STEPS:
        response = f"{thought}\n\n```\n{action}\n```"
        parsed = {"thought": f"{thought}\n\n", "action": f"{action}\n"}
        history += [item("user", observation + SHELL_PROMPT), item("assistant", response, **parsed)]
        observation = call.result
        trajectory.append({**parsed, "observation": observation, "response": response, "state": json.dumps(STATE)})
    return {"environment": "swe_main", "trajectory": trajectory, "history": history, "info": INFO}


def main() -> None:
    write("swe-agent-function-calling.traj", function_calling())
    write("swe-agent-thought-action.traj", thought_action())


if __name__ == "__main__":
    main()
