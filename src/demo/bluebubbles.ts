import { mkdirSync, writeFileSync } from "node:fs";
import type { Server, ServerWebSocket } from "bun";
import { reasonOf } from "../errors";
import { expandHome, type Paths } from "../paths";
import { addressBook } from "./address-book";
import { Failure, type Loose, ServerRows } from "./bluebubbles-rows";
import { type SendFaults, ServerSends } from "./bluebubbles-sends";
import { Sending } from "./sending";
import { readSimulation } from "./simulation";

const WATCH_MS = 10;
const PING_MS = 60_000;

export interface DoubleOptions extends SendFaults {
  events: "once" | "doubled" | "lost";
  /** Called with each query's statement before it is answered. */
  beforeQuery?: (statement: string) => unknown;
}

/** A BlueBubbles 1.9 server over the simulated Mac's database, on a loopback port of its own. */
export class BlueBubblesDouble implements AsyncDisposable {
  /** It holds the characters that break a careless query string. */
  readonly password = `p+w&#%41 ${crypto.randomUUID()}`;
  readonly options: DoubleOptions;
  /** The path of every request so far. */
  readonly requests: string[] = [];
  readonly listeners = new Set<ServerWebSocket<boolean>>();
  readonly url: string;
  /** When the last event went out, on the clock of `performance.now`. */
  lastEventAt = 0;
  private server: Server<boolean>;
  private readonly sending: Sending;
  private readonly rows: ServerRows;
  private readonly sends: ServerSends;
  private readonly timers: Timer[];

  constructor(
    private readonly paths: Paths,
    options: Partial<DoubleOptions> = {},
  ) {
    const defaults = { privateApi: false, missesRow: false, scriptFails: false, givesUpMs: 120_000 };
    this.options = { ...defaults, events: "doubled", ...options };
    this.sending = new Sending(paths);
    this.rows = new ServerRows(this.sending.app.db);
    this.sends = new ServerSends(paths, this.sending, this.rows, this.options);
    this.server = this.listen(0);
    this.url = this.server.url.origin;
    this.timers = [this.watch(), setInterval(() => this.broadcast("2"), PING_MS).unref()];
    mkdirSync(paths.folder, { recursive: true, mode: 0o700 });
    writeFileSync(paths.password, `${this.password}\n`, { mode: 0o600 });
  }

  /** Refuses connections until `start`. */
  async stop(): Promise<void> {
    await this.server.stop(true);
  }

  start(): void {
    this.server = this.listen(Number(new URL(this.url).port));
  }

  async [Symbol.asyncDispose](): Promise<void> {
    for (const timer of this.timers) clearInterval(timer);
    void this.stop();
    this.sending[Symbol.dispose]();
  }

  private listen(port: number): Server<boolean> {
    return Bun.serve<boolean>({
      hostname: "127.0.0.1",
      port,
      idleTimeout: 0,
      fetch: (request, server) => {
        const url = new URL(request.url);
        const password = url.searchParams.get("guid") ?? url.searchParams.get("password") ?? "";
        this.requests.push(url.pathname);
        if (url.pathname !== "/socket.io/") return this.respond(request, url.pathname, password);
        server.upgrade(request, { data: decodeURIComponent(password) === this.password });
        return undefined;
      },
      // Engine.IO's open packet, then Socket.IO's connect. A wrong password connects, and is then dropped.
      websocket: {
        idleTimeout: 0,
        open: (socket) =>
          void socket.send(
            `0${JSON.stringify({ sid: "1", upgrades: [], pingInterval: PING_MS, pingTimeout: 2 * PING_MS })}`,
          ),
        message: (socket, packet) => {
          if (packet !== "40") return;
          socket.send('40{"sid":"1"}');
          if (socket.data) this.listeners.add(socket);
          else socket.send("41");
        },
        close: (socket) => void this.listeners.delete(socket),
      },
    });
  }

  private async respond(request: Request, path: string, password: string): Promise<Response> {
    const headers = { date: new Date(this.sending.app.now()).toUTCString() };
    try {
      if (password.trim() !== this.password) throw new Failure(401, "Unauthorized");
      const isForm = request.headers.get("content-type")?.startsWith("multipart/");
      const body = isForm ? Object.fromEntries(await request.formData()) : JSON.parse((await request.text()) || "{}");
      const result = await this.answer(`${request.method} ${decodeURIComponent(path.replace("/api/v1/", ""))}`, body);
      if (result instanceof Response) return result;
      return Response.json({ status: 200, message: "Success", ...result }, { headers });
    } catch (error) {
      const status = error instanceof Failure ? error.status : 500;
      return Response.json({ status, message: "Error", error: { message: reasonOf(error) } }, { status, headers });
    }
  }

  private async answer(request: string, body: Loose): Promise<Loose | Response> {
    const { rows, sends } = this;
    const [, verb, kind, id = "", action] = /^(\w+) (\w+)(?:\/([^/]+))?(?:\/(\w+))?$/.exec(request) ?? [];
    switch (request) {
      case "GET ping":
        return { data: "pong" };
      case "GET server/info": {
        const on = Boolean(this.options.privateApi);
        const os_version = `${readSimulation(this.paths).macos}.0`;
        return { data: { os_version, server_version: "1.9.9", private_api: on, helper_connected: on } };
      }
      case "GET contact":
        return { data: this.contacts() };
      case "POST chat/query":
        return this.chats(body);
      case "POST message/query": {
        await this.options.beforeQuery?.(body.where?.[0]?.statement ?? "");
        const [data, total] = rows.query(body);
        return { data, metadata: { total, count: data.length } };
      }
      case "POST message/text":
        return { data: await sends.text(body) };
      case "POST message/attachment":
        return { data: await sends.attachment(body) };
      case "POST message/react":
        return { data: await sends.react(body) };
      case "POST chat/new":
        return { data: { messages: [await sends.newChat(body)] } };
    }
    if (kind === "message" && (action === "edit" || action === "unsend")) return { data: sends.edit(id) };
    if (verb !== "GET" || (kind !== "chat" && kind !== "attachment")) return new Response("Not Found", { status: 404 });
    // An attachment is found by the end of its GUID, which a message's files have in common.
    const [data] = kind === "chat" ? rows.chats("guid = ?", id) : rows.attachments("guid LIKE ?", `%${id.slice(-36)}`);
    if (!data) throw new Failure(404, "It does not exist!");
    if (action !== "download") return { data };
    const { filename } = rows.all("SELECT filename FROM attachment WHERE ROWID = ?", data.originalROWID)[0]!;
    return new Response(await Bun.file(expandHome(filename, this.paths.home)).bytes());
  }

  private chats({ limit = 1000, offset = 0 }: Loose): Loose {
    const all = this.rows.chats("ROWID IN (SELECT chat_id FROM chat_handle_join) ORDER BY ROWID DESC");
    const members = "ROWID IN (SELECT handle_id FROM chat_handle_join WHERE chat_id = ?)";
    const data = all
      .slice(offset, offset + limit)
      .map((chat) => ({ ...chat, participants: this.rows.handles(members, chat.originalROWID) }));
    return { data, metadata: { total: all.length, count: data.length } };
  }

  private contacts(): Loose[] {
    return [...new Set([...addressBook(this.paths).values()].flat())].map(({ name, nickname, addresses }) => {
      const [emails, phoneNumbers] = [true, false].map((isEmail) =>
        addresses.filter((address) => address.includes("@") === isEmail).map((address) => ({ address })),
      );
      return { displayName: name, nickname, phoneNumbers, emails };
    });
  }

  /** Only a new row that is in a chat and freshly dated makes an event. A change to a row makes none. */
  private watch(): Timer {
    const top = (): number => this.rows.all("SELECT ifnull(max(message_id), 0) AS top FROM chat_message_join")[0]!.top;
    let seen = top();
    return setInterval(() => {
      const after = seen;
      seen = top();
      if (seen <= after || this.options.events === "lost") return;
      const where = [{ statement: "message.ROWID > :after", args: { after } }];
      for (const row of this.rows.query({ with: ["chat"], where })[0].reverse()) {
        if (this.sending.app.now() - row.dateCreated > 30_000) continue;
        this.lastEventAt = performance.now();
        this.broadcast(`42${JSON.stringify(["new-message", row])}`);
        if (this.options.events === "doubled")
          this.broadcast(`42${JSON.stringify(["new-message", { ...row, chats: [] }])}`);
      }
    }, WATCH_MS).unref();
  }

  private broadcast(packet: string): void {
    for (const socket of this.listeners) socket.send(packet);
  }
}
