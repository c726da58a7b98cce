"""How a script's steps are spelt in the API that each agent CLI speaks."""

import json
import shlex
import time

from tests.support.model_steps import (
    CACHED_TOKENS,
    INPUT_TOKENS,
    OUTPUT_TOKENS,
    Compact,
    HttpError,
    Mcp,
    Read,
    Say,
    Shell,
    Tool,
    UsageLimit,
    Write,
)


class Dialect:
    summary = "{}"
    full_context_tokens = 99_000
    path_key = "file_path"

    def answer(self, step, number):
        """The status, headers and body."""
        match step:
            case HttpError(status, message):
                return _json(status, {}, self.error(status, message))
            case UsageLimit(resets_at):
                return _json(429, *self.usage_limit(round(resets_at), max(1, round(resets_at - time.time()))))
        input_tokens = self.full_context_tokens if isinstance(step, Compact) else INPUT_TOKENS
        events = self.events(step if isinstance(step, Say) else self.call(step), number, input_tokens)
        return 200, {"content-type": "text/event-stream"}, "".join(map(_server_sent, events))

    def call(self, step):
        match step:
            case Shell(command) | Compact(command):
                return Tool(self.shell_tool, {"command": command, "description": "scripted"})
            case Write(path, content):
                return Tool(self.write_tool, {self.path_key: str(path), "content": content})
            case Read(path):
                return Tool(self.read_tool, {self.path_key: str(path)})
            case Mcp(tool, arguments, server):
                return Tool(self.mcp_tool.format(server, tool), arguments)
        return step

    def error(self, status, message):
        return {"type": "error", "error": {"type": "api_error", "code": status, "message": message}}

    def offers_tools(self, body):
        return bool(body.get("tools"))

    def is_read_only(self, request):
        return f'"name": "{self.write_tool}"' not in json.dumps(request.body["tools"])

    def asks_for_summary(self, request):
        return self.summary_request in request.text


class Anthropic(Dialect):
    route = "/v1/messages"
    shell_tool, write_tool, read_tool, mcp_tool = "Bash", "Write", "Read", "mcp__{}__{}"
    summary = "<summary>{}</summary>"
    summary_request = "create a detailed summary of"

    def events(self, step, number, input_tokens):
        if isinstance(step, Say):
            block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": step.text}
        else:
            block = {"type": "tool_use", "id": f"toolu_{number}", "name": step.name, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(step.arguments)}
        usage = {"input_tokens": input_tokens, "cache_read_input_tokens": CACHED_TOKENS, "output_tokens": 1}
        message = {"id": f"msg_{number}", "role": "assistant", "model": "scripted", "content": [], "usage": usage}
        stop = {"stop_reason": "end_turn" if isinstance(step, Say) else "tool_use"}
        return [
            {"type": "message_start", "message": {"type": "message", **message}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": stop, "usage": {"output_tokens": OUTPUT_TOKENS}},
            {"type": "message_stop"},
        ]

    def usage_limit(self, resets_at, wait_s):
        limit = {"status": "rejected", "reset": resets_at, "representative-claim": "five_hour"}
        headers = {f"anthropic-ratelimit-unified-{name}": value for name, value in limit.items()}
        return {**headers, "retry-after": wait_s}, {"error": {"type": "rate_limit_error", "message": "scripted limit"}}


class Responses(Dialect):
    route = "/v1/responses"
    summary_request = "CONTEXT CHECKPOINT COMPACTION"

    def call(self, step):
        match step:
            case Shell(command) | Compact(command):
                step = Tool("exec_command", {"cmd": command})
            case Read(path):
                return self.call(Shell(f"cat {shlex.quote(str(path))}"))
            case Write(path, content):
                added = "".join(f"+{line}\n" for line in content.splitlines())
                patch = f"*** Begin Patch\n*** Add File: {path}\n{added}*** End Patch\n"
                return {"type": "custom_tool_call", "name": "apply_patch", "input": patch}
            case Mcp(tool, arguments, server):
                step = Tool(tool, arguments, f"mcp__{server}")
        call = {"type": "function_call", "name": step.name, "arguments": json.dumps(step.arguments)}
        return call | ({"namespace": step.namespace} if step.namespace else {})

    def events(self, step, number, input_tokens):
        if isinstance(step, Say):
            item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": step.text}]}
        else:
            item = {**step, "call_id": f"call_{number}"}
        usage = _openai_usage("input_tokens", "output_tokens", input_tokens)
        return [
            {"type": "response.created", "response": {"id": f"resp_{number}"}},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": f"resp_{number}", "usage": usage}},
        ]

    def usage_limit(self, resets_at, wait_s):
        return {}, {"error": {"type": "usage_limit_reached", "plan_type": "plus", "resets_at": resets_at}}

    def offers_tools(self, body):
        return bool(body.get("tools")) or any(item.get("type") == "additional_tools" for item in body["input"])

    def is_read_only(self, request):
        return "the workspace is read-only" in request.text


class ChatCompletions(Dialect):
    route = "/v1/chat/completions"
    shell_tool, write_tool, read_tool, mcp_tool = "bash", "write", "read", "{}_{}"
    path_key = "filePath"

    def events(self, step, number, input_tokens):
        if isinstance(step, Say):
            delta, reason = {"content": step.text}, "stop"
        else:
            function = {"name": step.name, "arguments": json.dumps(step.arguments)}
            call = {"index": 0, "id": f"call_{number}", "type": "function", "function": function}
            delta, reason = {"tool_calls": [call]}, "tool_calls"
        usage = _openai_usage("prompt_tokens", "completion_tokens", input_tokens)
        return [
            {"choices": [{"index": 0, "delta": {"role": "assistant", **delta}}]},
            {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}], "usage": usage},
            "[DONE]",
        ]

    def usage_limit(self, resets_at, wait_s):
        return {"retry-after": wait_s}, self.error(429, "Rate limit reached")

    def asks_for_summary(self, request):
        return not self.offers_tools(request.body) and "summar" in request.text


class GenerateContent(Dialect):
    route = ":streamGenerateContent"
    shell_tool, write_tool, read_tool, mcp_tool = "run_shell_command", "write_file", "read_file", "mcp_{}_{}"

    def events(self, step, number, input_tokens):
        is_text = isinstance(step, Say)
        part = {"text": step.text} if is_text else {"functionCall": {"name": step.name, "args": step.arguments}}
        usage = {
            "promptTokenCount": input_tokens + CACHED_TOKENS,
            "cachedContentTokenCount": CACHED_TOKENS,
            "candidatesTokenCount": OUTPUT_TOKENS,
            "totalTokenCount": input_tokens + CACHED_TOKENS + OUTPUT_TOKENS,
        }
        candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
        return [{"candidates": [candidate], "usageMetadata": usage}]

    def usage_limit(self, resets_at, wait_s):
        details = [{"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [{"quotaId": "PerDay"}]}]
        return {}, {"error": {"code": 429, "status": "RESOURCE_EXHAUSTED", "message": "scripted", "details": details}}

    def asks_for_summary(self, request):
        return False  # It compacts without streaming, which is not scripted.


def dialect_for(path):
    dialects = (Anthropic(), Responses(), ChatCompletions(), GenerateContent())
    return next((dialect for dialect in dialects if path.partition("?")[0].endswith(dialect.route)), None)


def _openai_usage(input_key, output_key, input_tokens):
    return {
        input_key: input_tokens + CACHED_TOKENS,
        f"{input_key}_details": {"cached_tokens": CACHED_TOKENS},
        output_key: OUTPUT_TOKENS,
        "total_tokens": input_tokens + CACHED_TOKENS + OUTPUT_TOKENS,
    }


def _json(status, headers, body):
    return status, {**headers, "content-type": "application/json"}, json.dumps(body)


def _server_sent(event):
    if isinstance(event, str):
        return f"data: {event}\n\n"
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"
