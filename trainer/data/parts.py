"""Rewrites messages and tools from the spellings of Gemini, Bedrock Converse and Anthropic into OpenAI's."""

import json
from typing import Any

from trainer.data.cells import Cells, as_data, as_list, as_text, cells_by_column, is_blank
from trainer.data.messages import TEXT_PARTS, Message
from trainer.report import quote

# A message with one of these keys, or with a list as its content, is rewritten.
FOREIGN_KEYS = frozenset(("parts", "author", "loss_weight"))


def fields_of(value: Any) -> Cells:
    """Google's APIs take both functionCall and function_call. Parquet adds a null for each key of another object."""
    pairs = value.items() if isinstance(value, dict) else ()
    return {key.lower().replace("_", ""): item for key, item in pairs if item is not None}


def as_json(value: Any) -> str:
    return json.dumps(as_data(value), ensure_ascii=False)


def kind_of_part(part: Cells) -> str:
    if isinstance(part.get("type"), str):
        return "text" if part["type"] in TEXT_PARTS else str(part["type"])
    if "text" in part:
        return "thinking" if part.get("thought") else "text"
    return next((key for key in part if not key.startswith("thought")), "text")


def tool_call(call: Cells) -> dict[str, Any]:
    function = {"name": call.get("name"), "arguments": as_json(call.get("args") or call.get("input") or {})}
    identity = call.get("tooluseid") or call.get("id")
    return {"function": function} | ({"id": identity} if identity else {})


def tool_result(name: str, result: Cells) -> Message:
    if result.get("parts"):
        raise ValueError(f"{name} has a function's response with media; the trainer takes only text")
    content = as_json(result["response"]) if "response" in result else text_of(name, result.get("content"))
    return {
        "role": "tool",
        "content": content,
        "tool_call_id": result.get("tooluseid") or result.get("id"),
        "name": result.get("name"),
        "status": result.get("status"),
    }


def read_parts(name: str, parts: Any) -> tuple[Message, list[Message]]:
    """Returns what the parts say, as the keys of a message, and a message for each tool's result among them."""
    texts, thoughts, calls, results = [], [], [], []
    for item in parts if isinstance(parts, list) else [parts]:
        part = fields_of(item) if isinstance(item, dict) else {"text": item}
        match kind := kind_of_part(part):
            case "text":
                texts.append(part.get("text", part.get("value")))
            case "json":
                texts.append(as_json(part.get(kind)))
            case "thinking" | "reasoning":
                thoughts.append(part.get(kind) or part.get("text") or part.get("value"))
            case "reasoningcontent":
                thoughts.append(fields_of(fields_of(part.get(kind)).get("reasoningtext")).get("text"))
            case "functioncall" | "tooluse" | "tool_use":
                calls.append(tool_call(fields_of(part.get(kind)) or part))
            case "functionresponse" | "toolresult" | "tool_result":
                results.append(tool_result(name, fields_of(part.get(kind)) or part))
            case "cachepoint":
                pass
            case _:
                raise ValueError(
                    f"{name} has a part of type {quote(kind)}; the trainer takes only text, reasoning, and tools' "
                    "calls and results, so delete the row"
                )
    said = {"content": joined(name, texts), "reasoning_content": joined(name, thoughts), "tool_calls": calls}
    return {key: value for key, value in said.items() if value}, results


def joined(name: str, texts: list[Any]) -> str:
    return "\n".join(as_text(f"a part of {name}", text) for text in texts if not is_blank(text))


def text_of(name: str, parts: Any) -> str:
    said, results = read_parts(name, parts)
    if results or said.keys() - {"content"}:
        raise ValueError(f"{name} is {quote(parts)}; it can hold only text")
    return str(said.get("content", ""))


def is_foreign(message: Any) -> bool:
    return isinstance(message, dict) and (
        isinstance(message.get("content"), list) or not FOREIGN_KEYS.isdisjoint(message)
    )


def rewrite_message(name: str, value: dict[str, Any]) -> list[Message]:
    """One message can become several, because these APIs put the tools' results into the user's turn."""
    message = cells_by_column(getattr(value, "pairs", None) or list(value.items()))
    if is_blank(message.get("role")) and is_blank(message.get("from")):
        # Gemini lets the user's turns go without a role.
        message["role"] = message.pop("author", None) or ("user" if "parts" in message else None)
    if "loss_weight" in message and is_blank(message.get("weight")):
        message["weight"] = message.pop("loss_weight")
    key = "parts" if is_blank(message.get("content")) and "parts" in message else "content"
    if not isinstance(message.get(key), list | dict):
        return [message]
    said, results = read_parts(name, message.pop(key))
    if twice := [key for key in said if not is_blank(message.get(key))]:
        raise ValueError(f"{name} has {twice[0]} both in its parts and beside them; keep one")
    return results if results and not said else [*results, message | said]


def rewrite_messages(name: str, items: list[Any]) -> list[Any]:
    if not any(map(is_foreign, items)):
        return items
    return [
        message
        for number, item in enumerate(items, 1)
        for message in (rewrite_message(f"message {number} of {name}", item) if is_foreign(item) else [item])
    ]


def with_lower_case_types(schema: Any) -> Any:
    """Gemini writes a schema's types in capitals, and JSON Schema does not."""
    if isinstance(schema, list):
        return [with_lower_case_types(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        key: item.lower() if key == "type" and isinstance(item, str) else with_lower_case_types(item)
        for key, item in schema.items()
    }


def function_of(declaration: Any) -> str:
    """Returns JSON, which is the one spelling of a tool in which a null is kept."""
    fields = fields_of(declaration)
    schema = as_data(fields.get("inputschema") or fields.get("parametersjsonschema") or {})
    schema = schema.get("json", schema) if isinstance(schema, dict) else schema
    parameters = schema or with_lower_case_types(as_data(fields.get("parameters")))
    function = {"name": fields.get("name"), "description": fields.get("description"), "parameters": parameters}
    return json.dumps({key: item for key, item in function.items() if item}, ensure_ascii=False)


def rewrite_tools(value: Any) -> list[Any]:
    tools: list[Any] = []
    for tool in as_list("tools", value, "JSON schemas"):
        fields = fields_of(tool)
        if isinstance(fields.get("functiondeclarations"), list):
            tools += map(function_of, fields["functiondeclarations"])
        elif "toolspec" in fields or "inputschema" in fields:
            tools.append(function_of(fields.get("toolspec", tool)))
        elif "cachepoint" not in fields:
            tools.append(tool)
    return tools
