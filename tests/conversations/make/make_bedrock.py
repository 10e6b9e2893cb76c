"""Bedrock's Converse. botocore validates each request."""

import os

import boto3
from common import ANSWER, BILL, CALLS, CLAUDE, KEY, READ, SEND, SYSTEM, TASK, THOUGHT, Call, Json, serve, write

RESULTS = {READ.name: {"text": BILL}, SEND.name: {"json": {"result": SEND.result}}}


def tool_use(call: Call) -> Json:
    return {"toolUse": {"toolUseId": f"tooluse_{call.number}", "name": call.name, "input": call.arguments}}


def reply(*content: Json) -> Json:
    return {
        "output": {"message": {"role": "assistant", "content": content}},
        "stopReason": "tool_use" if "toolUse" in content[-1] else "end_turn",
        "usage": {"inputTokens": 50, "outputTokens": 10, "totalTokens": 60},
        "metrics": {"latencyMs": 100},
    }


def main() -> None:
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    reasoning = {"reasoningContent": {"reasoningText": {"text": THOUGHT, "signature": "b3BhcXVl"}}}
    script = [reply(reasoning, tool_use(READ)), reply(tool_use(SEND)), reply({"text": ANSWER})]
    specs = [{"name": c.name, "description": c.description, "inputSchema": {"json": c.schema}} for c in CALLS]
    messages: list[Json] = [{"role": "user", "content": [{"text": TASK}]}]
    request = {
        "modelId": f"us.anthropic.{CLAUDE}",
        "system": [{"text": SYSTEM}, {"cachePoint": {"type": "default"}}],
        "toolConfig": {"tools": [{"toolSpec": spec} for spec in specs]},
        "messages": messages,
    }
    with serve(script) as server:
        client = boto3.client(
            "bedrock-runtime", "us-east-1", endpoint_url=server.url, aws_access_key_id=KEY, aws_secret_access_key=KEY
        )
        for _ in script:
            message = client.converse(**request)["output"]["message"]
            messages.append(message)
            if use := message["content"][-1].get("toolUse"):
                result = {"toolUseId": use["toolUseId"], "content": [RESULTS[use["name"]]], "status": "success"}
                messages.append({"role": "user", "content": [{"toolResult": result}]})
    write("bedrock-converse.json", request)


if __name__ == "__main__":
    main()
