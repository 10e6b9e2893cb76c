"""Gemini, with the SDK's automatic function calling."""

from common import ANSWER, KEY, READ, SEND, SYSTEM, TASK, THOUGHT, Call, Json, read_file, send_money, serve, write
from google import genai
from google.genai import types

MODEL = "gemini-2.5-flash"


def function_call(call: Call) -> Json:
    return {"functionCall": {"name": call.name, "args": call.arguments}, "thoughtSignature": "b3BhcXVl"}


def reply(*parts: Json) -> Json:
    return {
        "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP", "index": 0}],
        "usageMetadata": {"promptTokenCount": 50, "candidatesTokenCount": 10, "totalTokenCount": 60},
        "modelVersion": MODEL,
    }


def main() -> None:
    thought = {"text": THOUGHT, "thought": True}
    script = [reply(thought, function_call(READ)), reply(function_call(SEND)), reply({"text": ANSWER})]
    config = types.GenerateContentConfig(system_instruction=SYSTEM, tools=[read_file, send_money])
    # The whole history is sent once more, so that a request holds the answer too.
    with serve([*script, script[-1]]) as server:
        client = genai.Client(vertexai=False, api_key=KEY, http_options=types.HttpOptions(base_url=server.url))
        chat = client.chats.create(model=MODEL, config=config)
        chat.send_message(TASK)
        history = chat.get_history()
        client.models.generate_content(model=MODEL, contents=history, config=config)
    write("gemini-nulls.json", [content.model_dump(mode="json") for content in history])
    write("gemini-plain.json", [content.to_json_dict() for content in history])
    write("gemini-rest.json", server.requests[-1])


if __name__ == "__main__":
    main()
