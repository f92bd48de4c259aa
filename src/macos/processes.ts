import { basename } from "node:path";
import { SECOND } from "../time";
import type { System } from "./system";

export const PS = "/bin/ps";
const MAX_DEPTH = 32;

export interface Process {
  pid: number;
  parent: number;
  command: string;
}

/** Who started whom, as of one moment. Empty where `ps` is missing. */
export class ProcessTable {
  private constructor(private readonly byPid: Map<number, Process>) {}

  static async read(system: System): Promise<ProcessTable> {
    const result = await system.run(PS, ["-A", "-o", "pid=,ppid=,args="], { timeoutMs: SECOND }).catch(() => undefined);
    const rows = [...(result?.stdout ?? "").matchAll(/^\s*(\d+)\s+(\d+)\s+(.*)$/gm)];
    return new ProcessTable(
      new Map(
        rows.map(([, pid, parent, command]) => [
          Number(pid),
          { pid: Number(pid), parent: Number(parent), command: command! },
        ]),
      ),
    );
  }

  /** The process itself, its parent, and so on upwards. */
  lineage(pid: number): Process[] {
    const found: Process[] = [];
    for (let next = this.byPid.get(pid); next && found.length < MAX_DEPTH; next = this.byPid.get(next.parent))
      found.push(next);
    return found;
  }

  /** The program that really started imsgc, past any shell or launcher in between. */
  hostOf(parent: number): number {
    const isGoBetween = ({ command }: Process): boolean => {
      const program = basename(command.split(" ")[0]!).replace(/^-/, "");
      return (
        /^(sh|bash|zsh|dash|fish|env)$/.test(program) ||
        (/^(node|bun|bunx|npx|npm)$/.test(program) && /imsgc\S* (hook|mcp|notify)\b/.test(command))
      );
    };
    return this.lineage(parent).find((one) => !isGoBetween(one))?.pid ?? parent;
  }
}
