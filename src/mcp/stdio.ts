import { StdioServerTransport, serveStdio } from "@modelcontextprotocol/server/stdio";
import type { DaemonClient } from "../daemon/client";
import { McpFrontEnd } from "./server";

/** Serves both protocol eras until the client closes its end. */
export function serveOverStdio(daemon: DaemonClient): Promise<void> {
  const frontEnd = new McpFrontEnd(daemon);
  const transport = new StdioServerTransport();
  serveStdio(() => frontEnd.createServer(), { transport });
  const { onmessage, onclose } = transport;
  transport.onmessage = (message) => {
    if ("method" in message && message.method === "notifications/cancelled") {
      frontEnd.noteCancelled(message.params?.requestId as string | number);
    }
    onmessage?.(message);
  };
  return new Promise((resolve) => {
    transport.onclose = () => {
      onclose?.();
      resolve();
    };
  });
}
