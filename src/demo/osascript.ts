import { appendFileSync, existsSync, readFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import type { RunOptions, RunResult } from "../macos/system";
import { isWithin, type Paths } from "../paths";
import { type Alias, runScript, ScriptError } from "./applescript";
import { MessagesApp, type RowOptions } from "./messages-app";
import { readSimulation } from "./simulation";

/** What left the simulated Mac. */
export interface Sent {
  chat: string;
  route: "chat" | "participant";
  text?: string;
  file?: string;
  at: number;
}

class Hung extends Error {}

export function sentLog(paths: Paths): string {
  return join(paths.home, "sent.jsonl");
}

/** osascript talking to Messages, with the faults that the simulation asks for. */
export async function osascript(
  paths: Paths,
  args: string[],
  { stdin = "", timeoutMs }: RunOptions,
  now: () => number,
): Promise<RunResult> {
  if (args.some((arg) => arg.includes("\0"))) throw new TypeError("An argument cannot hold NUL");
  if (args[0] !== "-") return { exitCode: 1, stdout: "", stderr: `osascript: ${args[0]}: No such file or directory\n` };
  const { sendFault: fault, account } = readSimulation(paths);
  const app = new MessagesApp(paths);
  const later: Promise<unknown>[] = [];
  const afterwards = (ms: number, work: () => void): void => void later.push(Bun.sleep(ms).then(work));

  async function reach(): Promise<void> {
    if (fault === "automation denied") throw new ScriptError("Not authorized to send Apple events to Messages.", -1743);
    if (fault !== "consent dialog") return;
    for (const deadline = now() + timeoutMs; now() < deadline; ) await Bun.sleep(10);
    throw new Hung();
  }

  async function send(payload: string | Alias, { chat, route }: Pick<Sent, "chat" | "route">): Promise<void> {
    if (fault === "slow") await Bun.sleep(400);
    if (fault === "timeout before sending") throw new ScriptError("AppleEvent timed out.", -1712);
    if (fault === "no row") return;
    const [text, file] = typeof payload === "string" ? [payload] : ["", payload.path];
    // The sandbox lets Messages read little beyond its own folder.
    const error =
      fault === "not delivered"
        ? 22
        : file && (fault === "upload fails" || !isWithin(file, dirname(paths.chatDb)))
          ? 25
          : 0;
    const options: RowOptions = { files: file ? [{ name: basename(file), data: readFileSync(file) }] : [] };
    if (!error)
      appendFileSync(
        sentLog(paths),
        `${JSON.stringify({ chat, route, text: text || undefined, file, at: Date.now() })}\n`,
      );
    if (!error && !fault && account.includes(app.findChat(chat)!.identifier))
      app.writeToSelf(chat, text, options, true);
    else {
      const guid = app.write(chat, text, { ...options, joined: fault !== "late join", columns: { is_sent: 0 } });
      if (fault === "late join") afterwards(60, () => app.join(guid, chat));
      if (fault !== "stays pending") afterwards(3, () => app.update(guid, error ? { error } : { is_sent: 1 }));
    }
    if (fault === "timeout after sending") throw new ScriptError("AppleEvent timed out.", -1712);
  }

  try {
    await runScript<Pick<Sent, "chat" | "route">>(stdin, args.slice(1), {
      send,
      async chat(id) {
        await reach();
        if (fault === "chat id missing" || !app.findChat(id))
          throw new ScriptError(`Can’t get chat id "${id}".`, -1728);
        return { chat: id, route: "chat" };
      },
      async participant(address, service) {
        await reach();
        return { chat: app.direct(address, service), route: "participant" };
      },
      alias(path) {
        if (!existsSync(path)) throw new ScriptError(`File ${path} wasn’t found.`, -43);
        return { path };
      },
    });
    return { exitCode: 0, stdout: "", stderr: "" };
  } catch (error) {
    if (error instanceof Hung) return { exitCode: null, stdout: "", stderr: "" };
    if (!(error instanceof ScriptError)) throw error;
    return { exitCode: 1, stdout: "", stderr: `45:94: execution error: ${error.message} (${error.number})\n` };
  } finally {
    void Promise.allSettled(later).then(() => app.db.close());
  }
}
