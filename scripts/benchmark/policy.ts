/** What the policy and the audit cost. */
import { appendFileSync, mkdirSync, rmSync } from "node:fs";
import { GENESIS, writeLine } from "../../src/audit/chain";
import { wire } from "../../src/daemon/wiring";
import { OWNER, SimulatedMac } from "../../src/demo/mac";
import { realSystem } from "../../src/macos/system";
import { figure, heading, memoryOf, row, time, verify } from "./measure";

export async function benchPolicy(binary: string): Promise<void> {
  await using mac = new SimulatedMac([binary]);
  const rules = (layer: number): string =>
    Array.from(
      { length: 20 },
      (_, n) => `[chat."${n % 2 ? `Team ${layer}-${n}*` : `+1303555${layer}1${10 + n}`}"]\nmode = "off"`,
    ).join("\n");
  mac.configure(`owner.handles = ["${OWNER}"]\n${rules(0)}`);
  const project = (depth: number): string => Array.from({ length: depth }, () => "d").join("/");
  for (let depth = 1; depth < 10; depth++) mac.configure(rules(depth), project(depth));
  await Bun.sleep(100);
  heading("Policy and audit");

  // In process, since the cost is too small to tell from the noise of a round trip.
  const { conversation } = wire(mac.paths, realSystem);
  const origin = {
    name: "api",
    folder: mac.folder(project(9)),
    client: "default",
    transport: "stdio",
    tool: "imessage_history",
  } as const;
  const decide = (): void => {
    const access = conversation.guard.access(origin);
    access.require({ capability: "read" });
    access.require({ capability: "read", chat: { key: `-;${OWNER}` } });
    access.record({ chat: mac.me });
  };
  row("A read's decision and audit line, 10 layers and 200 chat rules", await time(2000, decide));
  conversation.store.db.close();
  conversation.state.db.close();

  mac.configure(`content.deny_patterns = ['(?:[ab]?){150}a[ab]{300}c$', '(?:\\w*\\b?){70}!$']`, "hostile");
  // Each pattern's literal occurs, so that the matcher cannot rule the text out at a glance.
  const text = `c!${Array.from({ length: 3998 }, () => "ab"[Math.round(Math.random())]).join("")}`;
  const check = () =>
    JSON.parse(
      Bun.spawnSync([binary, "policy", "check", "--json", text], {
        env: mac.env,
        cwd: mac.folder("hostile"),
      }).stdout.toString(),
    );
  verify("hostile patterns", check().problem, undefined);
  row("`imsgc policy check`: costly patterns near a project's limit, 4,000 characters", await time(5, check, 1));
  Bun.spawnSync([binary, "service", "stop"], { env: mac.env });

  rmSync(mac.paths.folder, { recursive: true });
  mkdirSync(mac.paths.folder);
  let link = GENESIS;
  for (let batch = 0; batch < 100; batch++) {
    const lines = Array.from({ length: 10_000 }, () => {
      const line = writeLine(link, new Date().toISOString(), {
        agent: "api",
        tool: "imessage_history",
        chat: mac.me,
        result: "allowed",
      });
      link = line.link;
      return line.text;
    });
    appendFileSync(mac.paths.audit, lines.join(""));
  }
  const audit = (): void => {
    const { stdout } = Bun.spawnSync([binary, "audit", "--json"], { env: mac.env });
    verify("audit", JSON.parse(stdout.toString()).entries, 1_000_000);
  };
  row("`imsgc audit`, 1,000,000 lines", await time(3, audit, 0));
  const verifying = Bun.spawn([binary, "audit"], { env: mac.env });
  await Bun.sleep(300);
  figure("Its memory, part way through", memoryOf(verifying.pid));
  await verifying.exited;
}
