import { Database } from "bun:sqlite";
import { copyFileSync } from "node:fs";

export interface RunOptions {
  stdin?: string;
  timeoutMs: number;
}

export interface RunResult {
  /** Null when the program was killed, as it is at the timeout. */
  exitCode: number | null;
  stdout: string;
  stderr: string;
}

/** Everything outside the process. The simulated Mac replaces it; no flag or variable does. */
export interface System {
  now(): number;
  /** Runs one of Apple's programs by its absolute path. Rejects only if the program never started. */
  run(program: string, args: string[], options: RunOptions): Promise<RunResult>;
  /** Opens another program's database, read-only. */
  openDatabase(path: string): Database;
  copyFile(from: string, to: string): void;
  /** Where seal locks live, and the user who must own them. */
  locks: { folder: string; uid: number };
}

export const realSystem: System = {
  now: Date.now,
  async run(program, args, { stdin = "", timeoutMs }) {
    const child = Bun.spawn([program, ...args], {
      stdin: Buffer.from(stdin),
      stderr: "pipe",
      timeout: timeoutMs,
      killSignal: "SIGKILL",
      env: { PATH: "/usr/bin:/bin", LANG: "en_US.UTF-8" },
    });
    const [stdout, stderr] = await Promise.all([child.stdout.text(), child.stderr.text(), child.exited]);
    return { exitCode: child.exitCode, stdout, stderr };
  },
  openDatabase: (path) => new Database(path, { readonly: true }),
  copyFile: (from, to) => copyFileSync(from, to),
  locks: { folder: "/etc/imsgc", uid: 0 },
};
