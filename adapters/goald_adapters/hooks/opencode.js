// goald's hooks for OpenCode. `goalctl install opencode` writes this file anew, so keep no edits in it.
import { spawn } from "node:child_process";

const GOALCTL = ["goalctl"];

// Any fault gives the empty answer, so that it never traps the agent.
function hook(event, payload) {
  return new Promise((resolve) => {
    const child = spawn(GOALCTL[0], [...GOALCTL.slice(1), "hook", "opencode", event], {
      stdio: ["pipe", "pipe", "ignore"],
    });
    const chunks = [];
    child.stdout.on("data", (chunk) => chunks.push(chunk));
    child.on("error", () => resolve({}));
    child.on("close", () => resolve(Buffer.concat(chunks).toString()));
    child.stdin.on("error", () => {});
    child.stdin.end(JSON.stringify(payload));
  })
    .then(JSON.parse)
    .catch(() => ({}));
}

export const Goald = async ({ client, directory }) => {
  const roots = new Map();
  const started = new Set();
  const working = new Map(); // By session: the agent and model of the turn that is under way.

  // A subagent works under the goal of the session that started it.
  async function rootOf(id) {
    if (!roots.has(id)) {
      const parent = (await client.session.get({ path: { id } })).data?.parentID;
      roots.set(id, parent ? await rootOf(parent) : id);
    }
    return roots.get(id);
  }

  async function ask(event, id, fields) {
    const answer = await hook(event, { session_id: await rootOf(id), cwd: directory, ...fields });
    if (answer.systemMessage) {
      client.tui.showToast({ body: { message: answer.systemMessage, variant: "info", duration: 30000 } }).catch(() => {});
    }
    return { ...answer, ...answer.hookSpecificOutput };
  }

  return {
    "chat.message": async ({ sessionID }, { message, parts }) => {
      if ((await rootOf(sessionID)) !== sessionID) return;
      working.set(sessionID, { agent: message.agent, model: message.model });
      if (!started.has(sessionID)) {
        started.add(sessionID);
        await ask("session-start", sessionID, { source: "startup" });
      }
      const typed = parts.filter((part) => part.type === "text" && !part.synthetic);
      const { additionalContext } = await ask("prompt", sessionID, { prompt: typed.map((part) => part.text).join("\n") });
      if (additionalContext && typed.length) typed.at(-1).text += `\n\n${additionalContext}`;
    },

    // This runs for every request to the model, so no compaction can lose the checkpoint.
    "experimental.chat.system.transform": async ({ sessionID }, { system }) => {
      const { additionalContext } = sessionID ? await ask("session-start", sessionID, { source: "request" }) : {};
      if (additionalContext) system.push(additionalContext);
    },

    "tool.execute.before": async ({ tool, sessionID }, { args }) => {
      const answer = await ask("pre-tool", sessionID, { tool_name: tool, tool_input: args });
      if (answer.permissionDecision === "deny") throw new Error(answer.permissionDecisionReason);
    },

    event: async ({ event: { type, properties } }) => {
      const id = properties?.sessionID;
      // After an interrupt or a provider's error the turn has not been handed in.
      if (type === "session.error" && properties.error?.name !== "ContextOverflowError") working.delete(id);
      const turn = type === "session.idle" && working.get(id);
      if (!turn) return;
      working.delete(id); // The event may come twice.
      const { decision, reason } = await ask("stop", id, {});
      if (decision === "block" && !working.has(id)) {
        await client.session.promptAsync({ path: { id }, body: { ...turn, parts: [{ type: "text", text: reason }] } });
      }
    },
  };
};
