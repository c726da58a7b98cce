// `opencode run` prints nothing while it waits to retry, even for hours. This adds an event to its output.
export const GoaldRetries = async () => ({
  event: async ({ event }) => {
    const status = event.type === "session.status" ? event.properties.status : undefined;
    if (status?.type !== "retry") return;
    const { message, attempt, next } = status;
    const retry = { type: "goald_retry", message, attempt, next_ms: next, wait_ms: next - Date.now() };
    process.stdout.write(JSON.stringify(retry) + "\n");
  },
});
