/** Times the set-up and control commands of the built binary, beside `imsgc --version`. */
import { existsSync, readFileSync, rmSync } from "node:fs";
import { parse } from "smol-toml";
import { folderLocator } from "../../src/mail/locator";
import { version } from "../../src/version";
import { SetupMac, YES } from "../../test/setup-support";
import { MAYA } from "../../test/support";
import { heading, row, summarize, type Timing, time, verify } from "./measure";

interface Work {
  runs?: number;
  /** Not timed. */
  before?(): unknown;
  /** On a terminal, answering yes. */
  terminal?: true;
}

await using mac = new SetupMac();
mac.addContact("Maya Chen", [MAYA]);
const AGENT_FILES = [".claude/settings.json", ".codex/config.toml", ".cursor/mcp.json", ".gemini/settings.json"];
for (const name of AGENT_FILES) mac.write(name, "");

/** The first run warms up. Every run must succeed and print `words`. */
async function timed(args: string[], words: string, { runs = 20, before, terminal }: Work = {}): Promise<Timing> {
  const samples: number[] = [];
  for (let run = 0; run <= runs; run++) {
    await before?.();
    const started = performance.now();
    const { status, stdout, output = stdout } = await (terminal ? mac.onTerminal(args) : mac.run(args));
    if (run > 0) samples.push(performance.now() - started);
    verify(`imsgc ${args.join(" ")}`, [status, output.includes(words) ? words : output], [0, words]);
  }
  return summarize(samples);
}

function policyFile(clients: number, foldersEach: number): string {
  const client = (n: number) => ({
    id: `client-${n}`,
    transport: "stdio",
    tools: ["list_folders", "search_mail"],
    allowBodies: false,
    mailScope: {
      folders: Array.from({ length: foldersEach }, (_, f) => folderLocator({ account: "A", path: [`${n}`, `${f}`] })),
    },
  });
  return mac.write(
    "policy.json",
    JSON.stringify({ version: 1, clients: Array.from({ length: clients }, (_, n) => client(n)) }),
  );
}

heading("Set-up and control, beside `imsgc --version`");
const baseline = await timed(["--version"], version, { runs: 40 });
const report = (work: string, timing: Timing): void => row(work, timing, baseline);
report("`--help`", await timed(["--help"], "doctor"));
report("`completions zsh`", await timed(["completions", "zsh"], "compdef"));

const undo = ["init", "--undo", "--yes"];
const fromNothing = async (): Promise<void> => {
  await mac.run(undo);
  rmSync(mac.paths.config, { force: true });
  // Past the rate limit on first texts.
  mac.advance(60_000);
};
report("`init`, from nothing to a first text", await timed(YES, "is set up", { runs: 5, before: fromNothing }));
verify("the first texts", mac.texts().length, 6);
report("`init`, with nothing to do", await timed(YES, "Codex already has imsgc"));
report("`doctor`", await timed(["doctor"], "All is well"));

const probe = () => mac.startAgent("api", ["--probe"]).then(({ client }) => client.close());
report("The MCP round trip that `doctor` includes, alone", await time(20, probe, 2));

const claudeState = mac.read(".claude.json");
const projects = Array.from({ length: 2000 }, (_, n) => [
  `/code/${n}`,
  { history: Array(20).fill({ text: "x".repeat(100) }) },
]);
mac.write(".claude.json", JSON.stringify({ projects: Object.fromEntries(projects) }, null, 2));
const unregistered = mac.read(".claude.json");
const forget = () => mac.write(".claude.json", unregistered);
const megabytes = Math.round(unregistered.length / 1e6);
report(`\`init\`, editing ${megabytes} MB of JSON`, await timed(YES, "Added to Claude", { runs: 3, before: forget }));
report("`doctor`, with that file", await timed(["doctor"], "All is well", { runs: 10 }));
mac.write(".claude.json", claudeState);

const service = (verb: string) => () => mac.run(["service", verb]);
const running = () => mac.run(["status"]);
report("`service stop`", await timed(["service", "stop"], "Stopped", { runs: 5, before: running }));
report(
  "`service start`",
  await timed(["service", "start"], "Asked", { runs: 5, before: async () => (await running()) && service("stop")() }),
);
report("`service restart`", await timed(["service", "restart"], "Restarted", { runs: 5 }));
report(
  "`service uninstall`",
  await timed(["service", "uninstall"], "Removed", { runs: 5, before: service("install") }),
);
report("`service install`", await timed(["service", "install"], "runs", { runs: 5, before: service("uninstall") }));
verify("the service", [mac.plist, mac.copy].map(existsSync), [true, true]);

const ask = (command: string) => () => mac.onTerminal([command]);
report("`pause`", await timed(["pause"], "Paused", { before: () => rmSync(mac.paths.pause, { force: true }) }));
report("`resume`", await timed(["resume"], "Resumed", { terminal: true, before: () => mac.run(["pause"]) }));
report("`seal`", await timed(["seal"], "Sealed", { runs: 10, terminal: true, before: ask("unseal") }));
report("`unseal`", await timed(["unseal"], "Unsealed", { runs: 10, terminal: true, before: ask("seal") }));

const original = readFileSync(mac.paths.config, "utf8");
const before = () => mac.configure(original);
for (const [clients, foldersEach, runs] of [
  [2, 2, 20],
  [100, 15, 3],
] as const) {
  const timing = await timed(["import", policyFile(clients, foldersEach), "--yes"], "Imported", { runs, before });
  const { client, mail } = parse(readFileSync(mac.paths.config, "utf8")) as Record<string, { folders?: string[] }>;
  verify("the import", [Object.keys(client!).length, mail!.folders!.length], [clients + 1, clients * foldersEach]);
  report(`\`import\`, ${clients} clients with ${foldersEach} folders each`, timing);
}
