import {
  createMcpHandler,
  isInitializeRequest,
  isLegacyRequest,
  type McpHttpHandler,
  type Server,
  WebStandardStreamableHTTPServerTransport,
} from "@modelcontextprotocol/server";
import { DaemonClient } from "../daemon/client";
import { McpFrontEnd } from "./server";

const MAX_SESSIONS = 64;
const MAX_SUBSCRIPTIONS = 64;

type RequestId = string | number;

export function refusal(status: number, message: string, headers?: Record<string, string>): Response {
  const code = message.startsWith("Parse error") ? -32700 : -32000;
  return Response.json({ jsonrpc: "2.0", error: { code, message }, id: null }, { status, headers });
}

/** A connection of the 2025 era, which begins with `initialize`. */
class LegacySession {
  readonly transport = new WebStandardStreamableHTTPServerTransport({ sessionIdGenerator: () => crypto.randomUUID() });
  /** Each with all the ids that came with it, and so share its stream. */
  private readonly unanswered = new Map<RequestId, RequestId[]>();

  constructor(
    private readonly frontEnd: McpFrontEnd,
    readonly server: Server,
  ) {
    const send = this.transport.send.bind(this.transport);
    this.transport.send = (message, options) => {
      if (!("method" in message)) this.unanswered.delete(message.id!);
      return send(message, options);
    };
  }

  async handle(request: Request, parsedBody: unknown): Promise<Response> {
    const messages = [parsedBody].flat().map(Object);
    const ids: RequestId[] = messages.filter((one) => "method" in one && "id" in one).map(({ id }) => id);
    // An answer is routed by its id, so one of the two would be lost, with any messages in it.
    if (new Set(ids).size < ids.length || ids.some((id) => this.unanswered.has(id)))
      return refusal(409, "A request with this id is still running. Give each request its own.");
    for (const id of ids) this.unanswered.set(id, ids);
    for (const { method, params } of messages) if (method === "notifications/cancelled") this.cancel(params?.requestId);
    // A result cannot be fetched again, so a wait whose stream has closed would take a message and lose it.
    request.signal.addEventListener("abort", () => {
      for (const id of ids) if (this.unanswered.get(id) === ids) this.cancel(id);
    });
    const response = await this.transport.handleRequest(request, { parsedBody });
    if (!response.ok) for (const id of ids) this.unanswered.delete(id);
    return response;
  }

  private cancel(id: RequestId): void {
    // A cancelled call gets no answer, so nothing else would end its stream.
    if (this.unanswered.get(id)?.length === 1) this.transport.closeSSEStream(id);
    this.unanswered.delete(id);
    this.frontEnd.noteCancelled(id);
  }
}

/** All that one client has: its connection to the daemon, its sessions and its subscriptions. It shares none of it. */
export class Endpoint {
  private readonly daemon: DaemonClient;
  private readonly modern: McpHttpHandler;
  /** The least recently used first. */
  private readonly sessions = new Map<string, LegacySession>();

  constructor(client: string) {
    // Whatever started this server is not the client, so no hook may be matched to it by its parent.
    this.daemon = new DaemonClient({ role: "agent", name: client, client, transport: "http", parent: process.pid });
    // A stream has its first byte at once, and some clients give up on a minute of silence.
    const options = { legacy: "reject", responseMode: "sse", maxSubscriptions: MAX_SUBSCRIPTIONS } as const;
    this.modern = createMcpHandler(() => this.newServer(new McpFrontEnd(this.daemon)), options);
  }

  owns(sessionId: string): boolean {
    return this.sessions.has(sessionId);
  }

  async handle(request: Request, parsedBody: unknown): Promise<Response> {
    if (!(await isLegacyRequest(request, parsedBody))) return this.modern.fetch(request, { parsedBody });
    const id = request.headers.get("mcp-session-id");
    if (id === null) return this.begin(request, parsedBody);
    const session = this.sessions.get(id);
    if (!session) return refusal(404, "The session has ended. Send `initialize` again.");
    this.sessions.delete(id);
    this.sessions.set(id, session);
    return session.handle(request, parsedBody);
  }

  private async begin(request: Request, parsedBody: unknown): Promise<Response> {
    if (!isInitializeRequest(parsedBody)) return refusal(400, "Send `initialize` first, then its Mcp-Session-Id.");
    const frontEnd = new McpFrontEnd(this.daemon);
    const session = new LegacySession(frontEnd, this.newServer(frontEnd));
    await session.server.connect(session.transport);
    const response = await session.handle(request, parsedBody);
    const id = session.transport.sessionId;
    if (id === undefined) return response;
    session.server.onclose = () => void this.sessions.delete(id);
    this.sessions.set(id, session);
    // Few clients end their sessions.
    if (this.sessions.size > MAX_SESSIONS) await this.sessions.values().next().value!.server.close();
    return response;
  }

  private newServer(frontEnd: McpFrontEnd): Server {
    const server = frontEnd.createServer();
    this.daemon.onEvent = () => {
      this.modern.notify.toolsChanged();
      for (const session of this.sessions.values()) session.server.sendToolListChanged().catch(() => {});
    };
    return server;
  }
}
