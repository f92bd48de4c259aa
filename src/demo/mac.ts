import { Database } from "bun:sqlite";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { stopDaemon } from "../daemon/client";
import { FOLDER_NAME, type Paths, pathsIn } from "../paths";
import { version } from "../version";
import { MessagesApp, type RowOptions } from "./messages-app";
import { CONTACTS_SCHEMA } from "./schema";
import { type Sent, sentLog } from "./sending";
import { readSimulation, type Simulation, writeSimulation } from "./simulation";

export const OWNER = "+12025550100";
export const OWNER_EMAIL = "owner@example.com";

/** A coding agent's view of imsgc: a real MCP client on the real server. */
export class SimulatedAgent {
  constructor(
    readonly client: Client,
    readonly pid: number,
  ) {}

  // biome-ignore lint/suspicious/noExplicitAny: a client knows a result only as JSON
  async call(name: string, args: Record<string, unknown> = {}): Promise<any> {
    const { content } = await this.client.callTool({ name, arguments: args }, undefined, { timeout: 600_000 });
    return JSON.parse((content as { text: string }[])[0]!.text);
  }
}

/** A scratch home folder with Messages, Contacts and the owner's phone. */
export class SimulatedMac implements AsyncDisposable {
  // The usual temporary folder on macOS is too long for a socket's path.
  readonly paths: Paths = pathsIn(realpathSync(mkdtempSync("/tmp/imsgc-")));
  readonly env = { HOME: this.paths.home, PATH: process.env.PATH ?? "", TZ: Temporal.Now.timeZoneId() };
  messages: MessagesApp;
  /** The owner's chat. */
  readonly me: string;
  private readonly agents: SimulatedAgent[] = [];

  /** `command` is how imsgc is started. */
  constructor(
    readonly command: string[],
    options: Partial<Simulation> = {},
  ) {
    writeSimulation(this.paths, {
      macos: 26,
      account: [OWNER, OWNER_EMAIL],
      selfChat: "twins",
      clockOffsetMs: 0,
      ...options,
    });
    this.messages = new MessagesApp(this.paths);
    this.me = this.messages.direct(OWNER);
  }

  /** Writes the owner's config, or that of a project. */
  configure(toml: string, project?: string): void {
    const path = project ? join(this.folder(project), FOLDER_NAME, "config.toml") : this.paths.config;
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    writeFileSync(path, toml, { mode: 0o600 });
  }

  folder(project: string): string {
    const path = join(this.paths.home, "code", project);
    mkdirSync(path, { recursive: true });
    return path;
  }

  set(changes: Partial<Simulation>): void {
    writeSimulation(this.paths, { ...readSimulation(this.paths), ...changes });
  }

  advance(ms: number): void {
    this.set({ clockOffsetMs: readSimulation(this.paths).clockOffsetMs + ms });
  }

  addContact(name: string, addresses: string[], account = "icloud"): void {
    const path = join(this.paths.addressBook, "Sources", account, "AddressBook-v22.abcddb");
    mkdirSync(dirname(path), { recursive: true });
    using db = new Database(path, { create: true });
    db.run(`PRAGMA synchronous = OFF; ${CONTACTS_SCHEMA}`);
    const [first, ...last] = name.split(" ");
    const card = db.run("INSERT INTO ZABCDRECORD (Z_ENT, ZFIRSTNAME, ZLASTNAME) VALUES (22, ?, ?)", [
      first!,
      last.join(" ") || null,
    ]);
    for (const address of addresses) {
      const into = address.includes("@")
        ? "ZABCDEMAILADDRESS (ZOWNER, ZADDRESS)"
        : "ZABCDPHONENUMBER (ZOWNER, ZFULLNUMBER)";
      db.run(`INSERT INTO ${into} VALUES (?, ?)`, [card.lastInsertRowid, address]);
    }
  }

  /** The owner types on the phone, which may or may not share the Mac's Apple Account. Returns the row's GUID. */
  text(
    body: string,
    { chat = this.me, replyTo, ...options }: RowOptions & { chat?: string; replyTo?: string } = {},
  ): string {
    const { account } = readSimulation(this.paths);
    const row = { ...options, columns: { thread_originator_guid: replyTo, ...options.columns } };
    if (!account.includes(OWNER)) return this.messages.write(chat, body, { from: OWNER, ...row });
    const toSelf = account.includes(this.messages.findChat(chat)!.identifier);
    return toSelf ? this.messages.writeToSelf(chat, body, row) : this.messages.write(chat, body, row);
  }

  react(target: string, reaction: string, chat = this.me): string {
    const [body, columns] = this.messages.tapback(target, reaction);
    return this.text(body, { chat, columns });
  }

  /** Everything that has left the Mac, in order. */
  sent(): Sent[] {
    const lines = existsSync(sentLog(this.paths)) ? readFileSync(sentLog(this.paths), "utf8").split("\n") : [];
    return lines.slice(0, -1).map((line) => JSON.parse(line));
  }

  /** The GUID of the latest row that holds these words, as a finger would find the bubble. */
  bubble(words: string): string | undefined {
    const sql = "SELECT guid FROM message WHERE instr(attributedBody, CAST(? AS BLOB)) ORDER BY ROWID DESC LIMIT 1";
    return this.messages.db.query<{ guid: string }, [string]>(sql).get(words)?.guid;
  }

  async startAgent(project: string, args: string[] = []): Promise<SimulatedAgent> {
    const [command, ...before] = this.command;
    const transport = new StdioClientTransport({
      command: command!,
      args: [...before, "mcp", ...args],
      cwd: this.folder(project),
      env: this.env,
    });
    const client = new Client({ name: "simulated-agent", version });
    await client.connect(transport);
    const agent = new SimulatedAgent(client, transport.pid!);
    this.agents.push(agent);
    await client.listTools();
    return agent;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await Promise.all(this.agents.map(({ client }) => client.close()));
    // A daemon that is waiting on Messages stops waiting when the clock has moved on.
    if (existsSync(this.paths.simulation)) this.advance(60_000);
    const stopping = stopDaemon(this.paths);
    const clock = setInterval(() => existsSync(this.paths.simulation) && this.advance(10_000), 100);
    await stopping;
    clearInterval(clock);
    this.messages.db.close();
    rmSync(this.paths.home, { recursive: true, force: true });
  }
}
