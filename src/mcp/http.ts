import { hostHeaderValidationResponse, originValidationResponse } from "@modelcontextprotocol/server";
import { MAX_REQUEST_BYTES } from "../daemon/protocol";
import { codeOf, ImsgcError } from "../errors";
import { SECOND, within } from "../time";
import { Endpoint, refusal } from "./http-endpoint";
import type { Tokens } from "./http-tokens";

const LOOPBACK_NAMES = ["127.0.0.1", "localhost"];
const BODY_MS = 3 * SECOND;
const IDLE_SECONDS = 10;

/** Serves both protocol eras on loopback, and returns the address. */
export function serveOverHttp(tokens: Tokens, port: number): string {
  const endpoints = new Map(tokens.clients.map((client) => [client, new Endpoint(client)]));

  async function answer(request: Request, server: Bun.Server<undefined>): Promise<Response> {
    // A web page can reach loopback, and can make its own name point here.
    const foreign =
      hostHeaderValidationResponse(request, LOOPBACK_NAMES) ?? originValidationResponse(request, LOOPBACK_NAMES);
    if (foreign) return foreign;
    if (URL.parse(request.url)?.pathname !== "/mcp") return refusal(404, "Not found. The server is at /mcp.");
    const client = tokens.clientOf(request.headers.get("authorization"));
    if (client === undefined) return refusal(401, "Unauthorized", { "WWW-Authenticate": "Bearer" });
    const endpoint = endpoints.get(client)!;
    const session = request.headers.get("mcp-session-id");
    if (session !== null && [...endpoints.values()].some((other) => other !== endpoint && other.owns(session))) {
      return refusal(403, "Forbidden");
    }
    const body = request.method === "POST" ? await readJson(request) : undefined;
    if (body instanceof Response) return body;
    // From here on, silence is a tool that waits.
    server.timeout(request, 0);
    return endpoint.handle(request, body);
  }

  try {
    const server = Bun.serve({
      hostname: "127.0.0.1",
      port,
      reusePort: false,
      development: false,
      idleTimeout: IDLE_SECONDS,
      maxRequestBodySize: MAX_REQUEST_BYTES,
      fetch: answer,
      error: () => refusal(500, "Internal error"),
    });
    return `http://127.0.0.1:${server.port}/mcp`;
  } catch (error) {
    const why = codeOf(error) === "EADDRINUSE" ? "is in use" : `cannot be opened (${codeOf(error)})`;
    throw new ImsgcError("port_unavailable", `Port ${port} ${why}`, { fix: "Choose another with --port." });
  }
}

async function readJson(request: Request): Promise<unknown> {
  const body = await within(
    BODY_MS,
    request.json().catch(() => refusal(400, "Parse error: the body is not JSON")),
  );
  return body === undefined ? refusal(408, "The request took over 3 s to arrive", { Connection: "close" }) : body;
}
