/** Starting a server for the clients that the config names. */
import { DaemonClient } from "../daemon/client";
import type { Controls } from "../daemon/controls";
import { ImsgcError, unknownClientError } from "../errors";
import type { Handler } from "./command";
import { safeLine, say } from "./terminal";

const DEFAULT_PORT = "3000";

async function sections(): Promise<Controls["clients"]> {
  using daemon = new DaemonClient({ role: "command" });
  return await daemon.control("clients");
}

function usage(message: string, fix: string): ImsgcError {
  return new ImsgcError("usage", message, { fix });
}

/** A fault in the daemon or the config lets the server start: each call is then refused, and can say why. */
export async function checkStdioClient(id: string): Promise<void> {
  const known = await sections().catch(() => undefined);
  if (!known || (known.fault && known.fault.code !== "not_configured")) return;
  const section = known.clients.find((client) => client.id === id);
  if (section?.stdio === false) {
    const fix = "Start `imsgc mcp --http`, and connect with that client's token.";
    throw new ImsgcError("wrong_transport", `Client "${id}" may connect only over HTTP`, { fix });
  }
  if (section || id === "default") return;
  throw unknownClientError(id);
}

export const serveHttp: Handler = async ({ text, flag }) => {
  if (!flag("http")) throw usage("--port is for the HTTP server", "Add --http.");
  if (flag("client") || flag("name") || flag("channel")) {
    throw usage("--http takes no option but --port", "Over HTTP, each request's token says which client it is.");
  }
  const port = text("port") ?? (process.env.PORT || DEFAULT_PORT);
  if (!/^\d{1,5}$/.test(port) || Number(port) > 65_535) {
    throw usage(`${flag("port") ? "--port" : "PORT"} is not a port`, "Give 1 to 65535, or 0 for any free one.");
  }
  const [{ fault, clients }, { Tokens }, { serveOverHttp }] = await Promise.all([
    sections(),
    import("../mcp/http-tokens"),
    import("../mcp/http"),
  ]);
  if (fault) throw ImsgcError.from(fault);
  const tokens = new Tokens(clients, process.env);
  const url = serveOverHttp(tokens, Number(port));
  for (const warning of tokens.warnings) say(safeLine(warning));
  say(safeLine(`Serving ${tokens.clients.join(", ")} at ${url}`));
  await new Promise((resolve) => process.once("SIGINT", resolve).once("SIGTERM", resolve));
  return 0;
};
