/**
 * Times each route on the simulated Mac, to a confirmed row. Its programs answer at once, but a script's `delay` takes
 * real time, so this is imsgc's share and the waits that it asks for.
 */
import { join } from "node:path";
import { changeDesktop } from "../../src/demo/desktop";
import { OWNER, SimulatedMac } from "../../src/demo/mac";
import type { Sent } from "../../src/demo/sending";
import { SHORTCUT_NAME } from "../../src/messages/shortcut-sender";
import { heading, row, type Timing, time, verify } from "./measure";

const BINARY = join(import.meta.dir, "../../dist/imsgc");
const MAYA = "+12025550142";

await using mac = new SimulatedMac([BINARY]);
const chat = mac.messages.direct(MAYA);
const target = mac.messages.write(chat, "Lunch?", { from: MAYA });
changeDesktop(mac.paths, { shortcuts: [SHORTCUT_NAME], realDelays: true });

function sendBy(routes: string[]): void {
  mac.configure(`owner.handles = ["${OWNER}"]
ui_automation = true
chats.allow = ["*"]
approval.mode = "never"
rate = { per_chat_per_minute = 600, global_per_hour = 3600 }
backend.send = ${JSON.stringify(routes)}`);
}

sendBy([]);
const agent = await mac.startAgent("api");

/** Each call must put exactly what `expected` gives into the chat, by that route. */
function timeRoute(
  runs: number,
  route: Sent["route"],
  call: (run: number) => Promise<{ status: string }>,
  expected: (run: number) => Partial<Sent>,
): Promise<Timing> {
  const before = mac.sent().length;
  const timing = time(runs, async (run) => verify("status", (await call(run)).status, "sent"), 2);
  return timing.finally(() => {
    const left = mac.sent().slice(before);
    const wanted = Array.from({ length: runs + 2 }, (_, run) => ({ chat, route, ...expected(run), at: left[run]?.at }));
    verify(`what left by ${route}`, left, wanted);
  });
}

const send = (run: number) => agent.call("imessage_send", { recipient: MAYA, message: `step ${run}` });
const text = (run: number) => ({ text: `🤖 step ${run}` });
const reaction = (run: number) => ({ target, reaction: run % 2 ? "love" : "like" });
const react = (run: number) => agent.call("imessage_react", { chat: MAYA, reaction: reaction(run).reaction });
const reactInShell = (run: number) =>
  Bun.spawn([BINARY, "react", reaction(run).reaction, "--to", MAYA, "--json"], { env: mac.env }).stdout.json();

heading("Routes on the simulated Mac, beside a send by AppleScript");
sendBy(["applescript"]);
const appleScript = await timeRoute(40, "chat", send, text);
row("`imessage_send` by AppleScript", appleScript);
sendBy(["shortcut"]);
row("`imessage_send` by the Shortcut", await timeRoute(40, "shortcut", send, text), appleScript);
sendBy(["accessibility"]);
row("`imessage_send` by the window", await timeRoute(10, "window", send, text), appleScript);
row("`imessage_react` by the window", await timeRoute(10, "window", react, reaction), appleScript);
row("`imsgc react` by the window", await timeRoute(10, "window", reactInShell, reaction), appleScript);
