/** Peers from npm, installed in a scratch folder. */
import type { Database } from "bun:sqlite";
import { mkdirSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { SimulatedAgent } from "../../src/demo/mac";

const PACKAGES = { "@photon-ai/imessage-kit": "3.0.0", "node-typedstream": "1.4.1" };
const TABLES = ["message", "chat", "attachment", "handle"];

async function load(name: keyof typeof PACKAGES) {
  const folder = join(tmpdir(), `imsgc-peers-${process.getuid!()}`);
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  writeFileSync(join(folder, "package.json"), JSON.stringify({ dependencies: PACKAGES }));
  const install = Bun.spawnSync([process.execPath, "install", "--ignore-scripts"], { cwd: folder });
  if (!install.success) throw new Error(`The peers could not be installed: ${install.stderr}`);
  return import(Bun.resolveSync(name, folder));
}

export async function openImessageKit(databasePath: string) {
  const { IMessageSDK } = await load("@photon-ai/imessage-kit");
  // It reads any chat.db, but starts only on macOS.
  const { platform } = process;
  Object.defineProperty(process, "platform", { value: "darwin" });
  const sdk = new IMessageSDK({ databasePath });
  Object.defineProperty(process, "platform", { value: platform });
  return {
    latest: () => sdk.getMessages({ limit: 200 }),
    chats: () => sdk.listChats({ sortBy: "recent", limit: 20 }),
    history: (chatId: string) => sdk.getMessages({ chatId, limit: 50, excludeReactions: true }),
    search: (search: string) => sdk.getMessages({ search, limit: 20 }),
    watch: (onIncomingMessage: (message: unknown) => void) => sdk.startWatching({ onIncomingMessage }),
    [Symbol.asyncDispose]: () => sdk.close(),
  };
}

export async function imessageKit(db: Database) {
  const peer = await openImessageKit(db.filename);
  // The simulated Mac has only the columns that imsgc reads, so the peer's others are added, empty.
  for (;;) {
    const error = await peer
      .latest()
      .then(peer.chats)
      .then(
        () => undefined,
        (failure) => failure,
      );
    if (!error) return peer;
    const [, table, column] =
      /no such column: (?:(\w+)\.)?(\w+)/.exec(`${error.message} ${error.cause?.message}`) ?? [];
    if (!column) throw error;
    db.run(
      `ALTER TABLE ${TABLES.find((name) => table?.includes(name)) ?? "message"} ADD COLUMN ${column} ${column === "created_date" ? "DEFAULT 1" : ""}`,
    );
  }
}

export async function imessageKitOverMcp(databasePath: string): Promise<SimulatedAgent> {
  const args = [join(import.meta.dir, "peer-server.ts"), databasePath];
  const transport = new StdioClientTransport({
    command: process.execPath,
    args,
    env: process.env as Record<string, string>,
  });
  const client = new Client({ name: "bench", version: "1" });
  await client.connect(transport);
  return new SimulatedAgent(client, transport.pid!);
}

export async function nodeTypedstream(): Promise<(body: Buffer) => string> {
  const { Unarchiver } = await load("node-typedstream");
  return (body) => Unarchiver.open(body).decodeSingleRoot().string;
}
