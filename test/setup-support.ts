import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { BINARY, OWNER, TestMac } from "./support";

export const DEVELOPER_ID = "Developer ID Application: Example (EXAMPLE123)";
export const YES = ["init", "--yes", "--owner", OWNER];

/** A simulated Mac whose imsgc came signed, unless `releaseSigner` says otherwise. */
export class SetupMac extends TestMac {
  readonly copy = join(this.paths.folder, "service/imsgc-service");
  readonly plist = join(this.paths.home, "Library/LaunchAgents/imsgc.daemon.plist");

  constructor(rules = null, options = {}) {
    super(rules, { releaseSigner: DEVELOPER_ID, ...options });
  }

  write(name, text) {
    const path = join(this.paths.home, name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, text);
    return path;
  }

  read(name) {
    return readFileSync(join(this.paths.home, name), "utf8");
  }

  /** Runs another imsgc than the built one. */
  async runAs(program, args) {
    const child = Bun.spawn([program, ...args], { cwd: this.folder("shell"), env: this.env, stderr: "pipe" });
    const [stdout, stderr, status] = await Promise.all([child.stdout.text(), child.stderr.text(), child.exited]);
    return { stdout, stderr, status };
  }

  /** Plays a person at a terminal. Each step waits for its words, then types its text or does its deed. */
  async converse(args, steps) {
    let [output, seen] = ["", 0];
    const pending = [...steps];
    const closed = Promise.withResolvers();
    const terminal = {
      data(pty, bytes) {
        output += Buffer.from(bytes).toString();
        for (
          let match = pending[0]?.[0].exec(output.slice(seen));
          match;
          match = pending[0]?.[0].exec(output.slice(seen))
        ) {
          seen += match.index + match[0].length;
          const [, reply] = pending.shift();
          if (typeof reply === "string") pty.write(`${reply}\n`);
          else reply(match);
        }
      },
      exit: () => closed.resolve(),
    };
    const env = { ...this.env, NO_COLOR: "1" };
    const child = Bun.spawn([BINARY, ...args], { cwd: this.folder("shell"), env, terminal, timeout: 20_000 });
    const status = await child.exited;
    await Promise.race([closed.promise, Bun.sleep(200)]);
    child.terminal.close();
    if (pending.length) throw new Error(`Never saw ${pending[0][0]} in:\n${output}`);
    return { status, output };
  }

  /** The doctor's checks by id, with its exit status. */
  async doctor(options) {
    const { stdout, status } = await this.run(["doctor", "--json"], options);
    return { exit: status, text: stdout, ...Object.fromEntries(JSON.parse(stdout).checks.map((one) => [one.id, one])) };
  }
}
