"""How each agent CLI names its hook events, and how it wants them answered."""

HOOK_TIMEOUT_S = 600  # As installed, and the default of Claude Code and Codex.


class Dialect:
    """Claude Code's, which Codex and goald's plugin for OpenCode share."""

    events = {"session-start": "SessionStart", "prompt": "UserPromptSubmit", "pre-tool": "PreToolUse", "stop": "Stop"}
    reports_compaction = True

    def typed(self, prompt: str) -> str:
        """What the person typed."""
        return prompt

    def deny(self, reason: str) -> dict[str, object]:
        return self._specific("pre-tool", permissionDecision="deny", permissionDecisionReason=reason)

    def answer(self, event: str, refusal: str, context: str, notice: str) -> dict[str, object]:
        """`refusal` and `context` are for the model, and `notice` is for the person."""
        answer: dict[str, object] = {"systemMessage": notice} if notice else {}
        if refusal:
            return answer | (self.deny(refusal) if event == "pre-tool" else {"decision": "block", "reason": refusal})
        return answer | (self._specific(event, additionalContext=context) if context else {})

    def _specific(self, event: str, **fields: str) -> dict[str, object]:
        return {"hookSpecificOutput": {"hookEventName": self.events[event], **fields}}


class Gemini(Dialect):
    events = {"session-start": "SessionStart", "prompt": "BeforeAgent", "pre-tool": "BeforeTool", "stop": "AfterAgent"}
    reports_compaction = False

    def typed(self, prompt: str) -> str:
        # It puts what the session-start hook said in front, with any angle brackets in that escaped.
        return prompt.partition("</hook_context>")[2] if prompt.startswith("<hook_context>") else prompt

    def deny(self, reason: str) -> dict[str, object]:
        return {"decision": "deny", "reason": reason}


DIALECTS = {"claude": Dialect(), "codex": Dialect(), "opencode": Dialect(), "gemini": Gemini()}
