"""ATIF, through Harbor's models."""

from common import ANSWER, CALLS, GPT, READ, SEND, SYSTEM, TASK, Call, Json, timestamp, write
from harbor.models.trajectories import Trajectory

PROMPT = [{"source": "system", "message": SYSTEM}, {"source": "user", "message": TASK}]
LAST = {"source": "agent", "message": ANSWER}


def step(call: Call, **result: object) -> Json:
    call_id = f"call_{call.number}"
    return {
        "source": "agent",
        "message": "",
        "tool_calls": [{"tool_call_id": call_id, "function_name": call.name, "arguments": call.arguments}],
        "observation": {"results": [{"source_call_id": call_id, "content": call.result, **result}]},
        "metrics": {"prompt_tokens": 50, "completion_tokens": 10},
    }


def copied(original: Json) -> Json:
    return {**original, "metrics": None, "is_copied_context": True}


def trajectory(agent: str, steps: list[Json], start: int = 0, **fields: object) -> Trajectory:
    tools = [{"type": "function", "function": call.definition} for call in CALLS]
    return Trajectory(
        session_id="session-1",
        agent={"name": agent, "version": "1.0", "model_name": GPT, "tool_definitions": tools},
        steps=[{"step_id": n, "timestamp": timestamp(start + n), **step} for n, step in enumerate(steps, 1)],
        **fields,
    )


def main() -> None:
    write("atif-plain.json", trajectory("banking", [*PROMPT, *map(step, CALLS), LAST]).to_json_dict())
    continued = trajectory("banking", [*map(copied, [*PROMPT, step(READ)]), step(SEND), LAST])
    write("atif-copied-context.json", continued.to_json_dict(exclude_none=False))
    child = trajectory("payer", [*map(copied, PROMPT), *map(step, CALLS), LAST], start=3, trajectory_id="payer-1")
    delegate = step(Call(0, "delegate", {"task": TASK}, ANSWER), subagent_trajectory_ref=[{"trajectory_id": "payer-1"}])
    steps = [*PROMPT, delegate, {**LAST, "timestamp": timestamp(9)}]
    write("atif-subagent.json", trajectory("banking", steps, subagent_trajectories=[child]).to_json_dict())


if __name__ == "__main__":
    main()
