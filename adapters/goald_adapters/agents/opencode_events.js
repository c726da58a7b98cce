// Adds to the output of `opencode run` what it leaves out: waits to retry, even of hours, and what subagents use.
const print = (event) => process.stdout.write(JSON.stringify(event) + "\n");

export const GoaldEvents = async () => {
  const subagents = new Set();
  return {
    event: async ({ event: { type, properties } }) => {
      const { info, part, status } = properties ?? {};
      if (type === "session.created" && info.parentID) subagents.add(info.id);
      if (type === "message.part.updated" && part.type === "step-finish" && subagents.has(part.sessionID)) {
        print({ type: "step_finish", part });
      }
      if (type === "session.status" && status.type === "retry") {
        const { message, attempt, next } = status;
        print({ type: "goald_retry", message, attempt, next_ms: next, wait_ms: next - Date.now() });
      }
    },
  };
};
