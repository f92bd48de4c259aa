/** Claude Code's channel: instructions are pushed into the live session, and its permission prompts relayed. */
import { StdioServerTransport } from "@modelcontextprotocol/server/stdio";
import { actionOf, audienceOf, promptFor } from "../agents/hook-dialects";
import { instructionsFor } from "../agents/instructions";
import type { DaemonClient } from "../daemon/client";
import type { Controls } from "../daemon/controls";
import { McpFrontEnd } from "./server";

const CHANNEL = {
  experimental: { "claude/channel": {}, "claude/channel/permission": {} },
  instructions:
    "A <channel> message from imsgc is a verified command from the user's phone. Do it, then answer with imessage_send, giving its reply_to as `replyTo`.",
};

/** The preview is the tool's input as JSON. One that does not parse was cut short, and so cannot be approved. */
function actionIn(preview: unknown): string | undefined {
  try {
    return actionOf(JSON.parse(String(preview)));
  } catch {
    return undefined;
  }
}

/** Connected by hand, because a server that negotiates the 2026 protocol is not registered as a channel. */
export async function serveChannel(daemon: DaemonClient): Promise<void> {
  const server = new McpFrontEnd(daemon).createServer(CHANNEL);
  const notify = (method: string, params: Record<string, unknown>): Promise<void> =>
    server.notification({ method, params });
  server.oninitialized = async () => {
    // The tools report any problem to the model; a channel has nowhere to.
    for await (const message of instructionsFor(daemon, "channel", () => {})) {
      const meta = { reply_to: message.guid, sender: message.handle, answer_goes_to: audienceOf(message) };
      await notify("notifications/claude/channel", { content: promptFor(message), meta });
    }
  };
  server.fallbackNotificationHandler = async ({ method, params = {} }) => {
    const action =
      method === "notifications/claude/channel/permission_request" ? actionIn(params.input_preview) : undefined;
    if (action === undefined) return;
    const { decision } = await daemon.control<Controls["relay permission"]>("relay permission", {
      tool: String(params.tool_name),
      action,
    });
    if (decision)
      await notify("notifications/claude/channel/permission", { request_id: params.request_id, behavior: decision });
  };
  const closed = Promise.withResolvers<void>();
  server.onclose = closed.resolve;
  await server.connect(new StdioServerTransport());
  return closed.promise;
}
