import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { OWNER, OWNER_EMAIL, SimulatedMac } from "../src/demo/mac";

export { OWNER, OWNER_EMAIL };
export const BINARY = join(import.meta.dir, "../dist/imsgc");
export const [MAYA, TOM, MOM, STRANGER] = ["+12025550142", "+12025550163", "+12025550188", "+12025550177"];
export const [SECOND, MINUTE, HOUR, DAY] = [1000, 60_000, 3_600_000, 86_400_000];

/** An owner's file: these rules, and the usual owner. */
export function config(rules = "") {
  return `${rules}\n[owner]\nhandles = ["${OWNER}", "${OWNER_EMAIL}"]\n`;
}

export const OPEN_RULES = 'chats.allow = ["*"]\napproval.mode = "never"\nrate.per_chat_per_minute = 600';

/** Waits for something that another process will do. */
export async function eventually(look, what = String(look)) {
  for (let tries = 0; tries < 1500; tries++) {
    const found = await look();
    if (found) return found;
    await Bun.sleep(10);
  }
  throw new Error(`Never happened: ${what}`);
}

/** The simulated Mac, with the built binary and a shell. */
export class TestMac extends SimulatedMac {
  /** `rules` of null leaves the Mac with no config. */
  constructor(rules = "", options = {}) {
    super([BINARY], options);
    if (rules !== null) this.configure(config(rules));
  }

  spawn(args, { project = "shell", env = {}, ...options } = {}) {
    const piped = { stdin: "ignore", stdout: "pipe", stderr: "pipe" };
    return Bun.spawn([BINARY, ...args], {
      cwd: this.folder(project),
      env: { ...this.env, ...env },
      ...piped,
      ...options,
    });
  }

  async run(args, { stdin, ...options } = {}) {
    const child = this.spawn(args, { ...options, stdin: stdin === undefined ? "ignore" : Buffer.from(stdin) });
    const [stdout, stderr, status] = await Promise.all([child.stdout.text(), child.stderr.text(), child.exited]);
    return { stdout, stderr, status };
  }

  async json(args, options) {
    return JSON.parse((await this.run([...args, "--json"], options)).stdout);
  }

  /** Runs a command on a real terminal, and gives `answer` to each yes-or-no question. */
  async onTerminal(args, answer = "y") {
    let output = "";
    const closed = Promise.withResolvers();
    const terminal = {
      data(pty, bytes) {
        const text = Buffer.from(bytes).toString();
        output += text;
        if (text.includes("[y/N]")) pty.write(`${answer}\n`);
      },
      exit: () => closed.resolve(),
    };
    const child = Bun.spawn([BINARY, ...args], {
      cwd: this.folder("shell"),
      env: { ...this.env, NO_COLOR: "1" },
      terminal,
    });
    const status = await child.exited;
    await Promise.race([closed.promise, Bun.sleep(200)]);
    child.terminal.close();
    return { status, output };
  }

  /** The environment in which `claude` and `codex` are stand-ins. */
  fakeAgents() {
    const bin = join(this.paths.home, "bin");
    mkdirSync(bin, { recursive: true });
    for (const name of ["claude", "codex"]) {
      writeFileSync(
        join(bin, name),
        `#!/bin/sh\nexec "${process.execPath}" "${import.meta.dir}/fake-agent.ts" ${name} "$@"\n`,
        { mode: 0o755 },
      );
    }
    return { PATH: `${bin}:${this.env.PATH}` };
  }

  texts(chat = this.me) {
    return this.sent()
      .filter((sent) => sent.chat === chat && sent.text)
      .map(({ text }) => text);
  }

  /** Waits for a text to the chat that holds these words, and returns it with its bubble's GUID and any code. */
  async phoneGets(words, chat = this.me) {
    const text = await eventually(
      () => this.texts(chat).findLast((one) => one.includes(words)),
      `a text with "${words}"`,
    );
    const guid = await eventually(() => this.bubble(text));
    return { text, guid, code: /“(?:yes )?([a-z]{5})[ ”]/.exec(text)?.[1] };
  }

  /** Moves the clock, and writes a row that wakes the daemon as any activity in Messages would. */
  skip(ms) {
    this.advance(ms);
    this.messages.db.run("UPDATE chat SET is_filtered = 1 - is_filtered WHERE ROWID = 1");
  }

  /** Resolves once the daemon has seen every row written so far. */
  async caughtUp() {
    await this.run(["status"]);
  }

  /** Awaits something that is itself waiting for a timeout, with the clock running fast. */
  async hurry(promise) {
    const clock = setInterval(() => this.skip(2 * SECOND), 30);
    try {
      return await promise;
    } finally {
      clearInterval(clock);
    }
  }

  /** Moves the clock forward to the next time that UTC reads hh:mm. */
  setClock(time) {
    const [hours, minutes] = time.split(":").map(Number);
    this.skip((hours * HOUR + minutes * MINUTE - (this.messages.now() % DAY) + DAY) % DAY);
  }

  async killDaemon() {
    const { pid } = await this.json(["status"]);
    process.kill(pid, "SIGKILL");
    await eventually(
      async () =>
        !(await Bun.connect({ unix: this.paths.socket, socket: { data() {}, open: (s) => void s.end() } }).catch(
          () => false,
        )),
    );
    return pid;
  }

  async auditLines() {
    return (await Bun.file(this.paths.audit).text())
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line));
  }
}

export const textsOf = (result) => result.messages.map(({ text }) => text);
