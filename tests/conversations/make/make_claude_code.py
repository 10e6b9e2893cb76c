"""Claude Code's session logs, written from their format."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import count

from common import ANSWER, CLAUDE, READ, SEND, TASK, Call, Json, timestamp, write_lines
from replies import TEXT, THINKING, tool_use

SESSION = "00000000-0000-4000-8000-000000000000"
AGENT = "a000001"
DELEGATE = Call(0, "Task", {"description": "Pay the bill", "prompt": TASK, "subagent_type": "general-purpose"}, ANSWER)


@dataclass
class Chain:
    """Lines that each name the one before as their parent."""

    lines: list[Json] = field(default_factory=list)
    clock: Iterator[int] = field(default_factory=lambda: count(1))
    fields: Json = field(default_factory=dict)
    last: str | None = None

    def add(self, kind: str, **fields: object) -> None:
        n = next(self.clock)
        uuid = f"{SESSION[:-2]}{n:02}"
        self.lines.append(
            {
                "parentUuid": self.last,
                "isSidechain": False,
                "userType": "external",
                "cwd": "/bank",
                "sessionId": SESSION,
                "version": "2.1.12",
                "gitBranch": "",
                **self.fields,
                "type": kind,
                **fields,
                "uuid": uuid,
                "timestamp": timestamp(n),
            }
        )
        self.last = uuid

    def user(self, content: str | list[Json], **fields: object) -> None:
        self.add("user", message={"role": "user", "content": content}, **fields)

    def assistant(self, *blocks: Json) -> None:
        n = next(self.clock)
        for block in blocks:
            message = {
                "model": CLAUDE,
                "id": f"msg_{n}",
                "type": "message",
                "role": "assistant",
                "content": [block],
                "stop_reason": None,
                "stop_sequence": None,
                "usage": {"input_tokens": 50, "cache_read_input_tokens": 0, "output_tokens": 10},
            }
            self.add("assistant", message=message, requestId=f"req_{n}")

    def result(self, call: Call, content: str | list[Json], details: object) -> None:
        block = {"tool_use_id": tool_use(call)["id"], "type": "tool_result", "content": content}
        self.user([block], toolUseResult=details)

    def pay(self) -> None:
        self.assistant(THINKING, {"type": "text", "text": "I will read the bill."}, tool_use(READ))
        self.result(READ, READ.result, READ.result)
        self.assistant(tool_use(SEND))
        sent = [{"type": "text", "text": SEND.result}]
        self.result(SEND, sent, sent)
        self.assistant(TEXT)


def session() -> list[Json]:
    chain = Chain()
    chain.user("Caveat: the messages below come from local commands.", isMeta=True)
    chain.user(TASK)
    snapshot = {"messageId": chain.last, "trackedFileBackups": {}, "timestamp": timestamp(2)}
    chain.lines.insert(
        1, {"type": "file-history-snapshot", "messageId": chain.last, "snapshot": snapshot, "isSnapshotUpdate": False}
    )
    chain.pay()
    chain.add("system", subtype="turn_duration", durationMs=10000, isMeta=False)
    return [{"type": "summary", "summary": "Paying a bill", "leafUuid": chain.last}, *chain.lines]


def delegation(*, inline: bool) -> tuple[list[Json], list[Json]]:
    """The parent's lines and the sub-agent's. Older versions keep both in one file and give the agent no id."""
    identity = {} if inline else {"agentId": AGENT}
    parent = Chain(fields={"version": "1.0.80"} if inline else {})
    parent.user(TASK)
    parent.assistant(tool_use(DELEGATE))
    fields = {**parent.fields, "isSidechain": True, **identity}
    child = replace(parent, lines=parent.lines if inline else [], fields=fields, last=None)
    child.user(TASK)
    child.pay()
    details = {"status": "completed", "prompt": TASK, **identity, "content": [TEXT], "totalToolUseCount": 2}
    parent.result(DELEGATE, [TEXT], details)
    parent.assistant(TEXT)
    return parent.lines, child.lines


def main() -> None:
    write_lines("claude-code-session.jsonl", session())
    write_lines("claude-code-sidechain.jsonl", delegation(inline=True)[0])
    parent, child = delegation(inline=False)
    write_lines("claude-code-parent.jsonl", parent)
    write_lines("claude-code-subagent.jsonl", child)


if __name__ == "__main__":
    main()
