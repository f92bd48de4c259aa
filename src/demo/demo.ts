import { appendFileSync, existsSync } from "node:fs";
import type { Handler } from "../cli/command";
import { isTerminal, paint, print, say } from "../cli/terminal";
import { ownCommand } from "../daemon/client";
import { invalidInput } from "../errors";
import { pathsIn } from "../paths";
import type { BlueBubblesDouble } from "./bluebubbles";
import type { SimulatedMac } from "./mac";
import type { PhoneScreen } from "./story";

export const demo: Handler = async ({ flag }) => {
  if (flag("daemon")) return simulatedDaemon();
  const [{ SimulatedMac }, { furnish, PhoneScreen, playStory }] = await Promise.all([
    import("./mac"),
    import("./story"),
  ]);
  await using mac = new SimulatedMac(ownCommand());
  const interrupted = new Promise((resolve) => process.once("SIGINT", resolve).once("SIGTERM", resolve));
  furnish(mac);
  print(
    `A simulated Mac in ${mac.paths.home}. Nothing here touches your messages, and all of it is removed at the end.`,
  );
  await using _ = flag("bluebubbles") ? await throughBlueBubbles(mac) : undefined;
  const phone = new PhoneScreen(mac);
  const agents = await playStory(mac, phone);
  await Promise.all(agents.map(({ client }) => client.close()));
  if (isTerminal(0) && isTerminal(1)) await Promise.race([beThePhone(mac, phone), interrupted]);
  return 0;
};

async function throughBlueBubbles(mac: SimulatedMac): Promise<BlueBubblesDouble> {
  const server = new (await import("./bluebubbles")).BlueBubblesDouble(mac.paths, { privateApi: true });
  appendFileSync(mac.paths.config, `\n[bluebubbles]\nurl = "${server.url}"\n`);
  mac.set({ diskAccess: "denied", sendFault: "automation denied" });
  print(
    `imsgc can neither read its database nor script it. All goes through a simulated BlueBubbles at ${server.url}.`,
  );
  return server;
}

async function beThePhone(mac: SimulatedMac, phone: PhoneScreen): Promise<void> {
  const { home } = mac.paths;
  print(`
${paint("bold", "Your turn.")} Attach your own agent from another terminal:

  claude mcp add imsgc-demo -e HOME=${home} -- ${mac.command.join(" ")} mcp

Then type here as the phone: "!imsgc help" is a start, and "+1" or "-1" reacts to the last text. Ctrl-D ends the demo.
`);
  const screen = setInterval(() => phone.refresh(), 100).unref();
  // A connection keeps the daemon from exiting as idle while nobody is attached.
  const keeper = Bun.spawn([...mac.command, "watch"], {
    env: mac.env,
    cwd: home,
    stdio: ["ignore", "ignore", "ignore"],
  });
  process.once("exit", () => keeper.kill());
  for await (const typed of console) {
    const last = mac.bubble(mac.sent().findLast(({ chat }) => chat === mac.me)?.text ?? "");
    const reaction = { "+1": "like", "-1": "dislike" }[typed.trim()];
    if (reaction && last) mac.react(last, reaction);
    else if (typed.trim()) mac.text(typed);
  }
  clearInterval(screen);
  keeper.kill();
}

/** What clients in a simulated home start in place of the real daemon. */
async function simulatedDaemon(): Promise<number> {
  const paths = pathsIn();
  if (!existsSync(paths.simulation))
    throw invalidInput(`${paths.home} is not a simulated Mac`, "Run `imsgc demo` without --daemon.");
  const [{ runDaemon }, { simulatedSystem }] = await Promise.all([import("../daemon/lifecycle"), import("./system")]);
  return runDaemon(paths, simulatedSystem(paths), say);
}
