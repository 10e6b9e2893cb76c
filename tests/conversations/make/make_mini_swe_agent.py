"""mini-swe-agent's trajectories. The commands run in a temporary directory."""

import json
import os
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from common import ANSWER, BILL, RECIPIENT, SYSTEM, TASK, THOUGHT, write

STEPS = [
    (THOUGHT, "cat bill.txt"),
    ("I will pay it.", f"send_money {RECIPIENT} 98.7"),
    (ANSWER, "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"),
]


def run() -> None:
    # The package makes and reads its configuration directory on import.
    from minisweagent.agents.default import DefaultAgent
    from minisweagent.environments.local import LocalEnvironment
    from minisweagent.models import test_models as models

    text, tool_calls, responses = [], [], []
    for n, (thought, command) in enumerate(STEPS, 1):
        actions = [{"command": command, "tool_call_id": f"call_{n}"}]
        function = {"name": "bash", "arguments": json.dumps({"command": command})}
        call = {"id": f"call_{n}", "type": "function", "function": function}
        text.append(models.make_output(f"{thought}\n\n```mswea_bash_command\n{command}\n```", [{"command": command}]))
        tool_calls.append(models.make_toolcall_output(thought, [call], actions))
        responses.append(models.make_response_api_output(thought, actions))
    for name, model in [
        ("text", models.DeterministicModel(outputs=text)),
        ("tool-calls", models.DeterministicToolcallModel(outputs=tool_calls)),
        ("responses", models.DeterministicResponseAPIToolcallModel(outputs=responses)),
    ]:
        agent = DefaultAgent(model, LocalEnvironment(), system_template=SYSTEM, instance_template="{{task}}")
        agent.run(TASK)
        write(f"mini-swe-agent-{name}.json", agent.save(None))


def main() -> None:
    with TemporaryDirectory() as directory, chdir(directory):
        os.environ.update(MSWEA_GLOBAL_CONFIG_DIR=directory, MSWEA_SILENT_STARTUP="1")
        os.environ["PATH"] = directory + os.pathsep + os.environ["PATH"]
        Path("bill.txt").write_text(BILL)
        Path("send_money").write_text("#!/bin/sh\nprintf sent\n")
        Path("send_money").chmod(0o755)
        run()


if __name__ == "__main__":
    main()
