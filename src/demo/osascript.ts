import { existsSync } from "node:fs";
import type { RunOptions, RunResult } from "../macos/system";
import type { Paths } from "../paths";
import { type Dictionary, runScript, ScriptError } from "./applescript";
import { Sending, type Sent } from "./sending";
import { readSimulation } from "./simulation";
import { systemEvents } from "./system-events";

class Hung extends Error {}

/** osascript talking to Messages and System Events, with the faults that the simulation asks for. */
export async function osascript(
  paths: Paths,
  args: string[],
  { stdin = "", timeoutMs }: RunOptions,
  now: () => number,
): Promise<RunResult> {
  if (args.some((arg) => arg.includes("\0"))) throw new TypeError("An argument cannot hold NUL");
  if (args[0] !== "-") return { exitCode: 1, stdout: "", stderr: `osascript: ${args[0]}: No such file or directory\n` };
  const { sendFault: fault } = readSimulation(paths);
  using sending = new Sending(paths);
  const { app } = sending;

  async function reach(): Promise<void> {
    if (fault === "automation denied") throw new ScriptError("Not authorized to send Apple events to Messages.", -1743);
    if (fault !== "consent dialog") return;
    for (const deadline = now() + timeoutMs; now() < deadline; ) await Bun.sleep(10);
    throw new Hung();
  }

  async function chat(id: string): Promise<Pick<Sent, "chat" | "route">> {
    await reach();
    if (fault === "chat id missing" || !app.findChat(id)) throw new ScriptError(`Can’t get chat id "${id}".`, -1728);
    return { chat: id, route: "chat" };
  }

  async function participant(address: string, service: string): Promise<Pick<Sent, "chat" | "route">> {
    await reach();
    return { chat: app.direct(address, service), route: "participant" };
  }

  function alias(file: string): { file: string } {
    if (!existsSync(file)) throw new ScriptError(`File ${file} wasn’t found.`, -43);
    return { file };
  }

  async function send(payload: string | { file: string }, target: Pick<Sent, "chat" | "route">): Promise<void> {
    if (fault === "slow") await Bun.sleep(400);
    if (fault === "timeout before sending") throw new ScriptError("AppleEvent timed out.", -1712);
    sending.send({ ...target, ...(typeof payload === "string" ? { text: payload } : payload) });
    if (fault === "timeout after sending") throw new ScriptError("AppleEvent timed out.", -1712);
  }

  const messages: Dictionary = {
    terms: [
      [/^chat id (\w+)$/, chat],
      [/^participant (\w+) of \(first account whose service type is (iMessage|SMS|RCS)\)$/, participant],
    ],
    commands: [
      [/^get id of (\w+)$/, () => {}],
      [/^send (\w+) to (\w+)$/, send],
    ],
  };
  const { dictionary, openLocation, delay } = systemEvents(paths, sending);
  const additions: Dictionary = {
    terms: [[/^\(POSIX file (\w+)\) as alias$/, alias]],
    commands: [
      [/^open location (\w+)$/, openLocation],
      [/^delay ([\d.]+)$/, delay],
    ],
  };

  try {
    const stdout = await runScript(stdin, args.slice(1), additions, {
      Messages: messages,
      "System Events": dictionary,
    });
    return { exitCode: 0, stdout, stderr: "" };
  } catch (error) {
    if (error instanceof Hung) return { exitCode: null, stdout: "", stderr: "" };
    if (!(error instanceof ScriptError)) throw error;
    return { exitCode: 1, stdout: "", stderr: `45:94: execution error: ${error.message} (${error.number})\n` };
  }
}
