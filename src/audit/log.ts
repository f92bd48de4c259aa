import type { Database } from "bun:sqlite";
import * as fs from "node:fs";
import { basename, join } from "node:path";
import { ImsgcError, reasonOf } from "../errors";
import { tailOf } from "../file-tail";
import type { Paths } from "../paths";
import { DAY, isoDate } from "../time";
import {
  archiveName,
  archives,
  claimedLink,
  type Entry,
  follows,
  GENESIS,
  type Link,
  refuseNewerFormat,
  writeLine,
} from "./chain";

const TAIL_BYTES = 1 << 16;

/** `head` is the last line written; `anchor` is the last line that retention removed. */
export function storedLink(state: Database, name: "head" | "anchor"): Link | undefined {
  return state.query<Link, [string]>("SELECT n, hash FROM audit_links WHERE name = ?").get(name) ?? undefined;
}

export class AuditLog {
  private file?: { descriptor: number; inode: number; day?: string };
  private head = GENESIS;

  constructor(
    private readonly paths: Paths,
    private readonly state: Database,
    private readonly now: () => number,
  ) {}

  /** Throws if the line cannot be written, and then the caller must not act. */
  append(entry: Entry, { sync = false } = {}): void {
    try {
      const at = isoDate(this.now());
      if (this.file && fs.statSync(this.paths.audit, { throwIfNoEntry: false })?.ino !== this.file.inode) this.close();
      if (!this.file) this.open(at);
      const { day } = this.file!;
      if (day && day !== at.slice(0, 10)) this.roll(day, at);
      this.write(at, entry, sync);
    } catch (error) {
      // Opening again repairs a line that was half written.
      this.close();
      if (error instanceof ImsgcError) throw error;
      throw new ImsgcError(
        "audit_unavailable",
        `Nothing was done, because the audit cannot be written: ${reasonOf(error)}`,
        {
          fix: "Free some disk space, or check that you can write to ~/.imessage-connector/audit.jsonl, and try again.",
        },
      );
    }
  }

  /** Removes whole days that are older than the retention, oldest first. */
  prune(retentionDays: number): void {
    const firstKept = isoDate(this.now() - retentionDays * DAY).slice(0, 10);
    for (const path of archives(this.paths)) {
      if (basename(path).slice(13, 23) >= firstKept) return;
      const last = claimedLink(readTail(path).lines.at(-1) ?? "");
      this.append({ tool: "audit", result: "pruned", length: last.n });
      if (last.n > 0) this.store("anchor", last);
      fs.rmSync(path);
    }
  }

  close(): void {
    if (this.file) fs.closeSync(this.file.descriptor);
    this.file = undefined;
  }

  private write(at: string, entry: Entry, sync: boolean): void {
    const file = this.file!;
    const { text, link } = writeLine(this.head, at, entry);
    fs.writeFileSync(file.descriptor, text);
    if (sync) fs.fsyncSync(file.descriptor);
    this.store("head", link);
    this.head = link;
    file.day = at.slice(0, 10);
  }

  private store(name: string, { n, hash }: Link): void {
    this.state.query("REPLACE INTO audit_links (name, n, hash) VALUES (?, ?, ?)").run(name, n, hash);
  }

  private open(at: string): void {
    const descriptor = fs.openSync(this.paths.audit, "a", 0o600);
    this.file = { descriptor, inode: fs.fstatSync(descriptor).ino };
    const { lines, unfinished, size } = readTail(this.paths.audit);
    const previous =
      lines.at(-1) ??
      archives(this.paths)
        .slice(-1)
        .flatMap((path) => readTail(path).lines)
        .at(-1);
    refuseNewerFormat(previous ?? "");
    const onDisk = previous && claimedLink(previous).n > 0 ? claimedLink(previous) : GENESIS;
    // A crash can leave the file ahead of the stored head. If it is behind, the head wins, so that the cut shows.
    this.head = lines.reduce((link, line) => follows(link, line) ?? link, storedLink(this.state, "head") ?? onDisk);
    if (onDisk.n - lines.length > this.head.n) this.head = onDisk;
    this.file.day = /"at":"([\d-]{10})/.exec(lines.at(-1) ?? "")?.[1];
    if (unfinished === 0) return;
    if (onDisk.hash === this.head.hash) {
      fs.ftruncateSync(descriptor, size - unfinished);
      this.write(at, { tool: "audit", result: "recovered", length: unfinished }, true);
    } else {
      fs.writeFileSync(descriptor, "\n");
    }
  }

  private roll(day: string, at: string): void {
    this.close();
    fs.mkdirSync(this.paths.auditArchive, { recursive: true, mode: 0o700 });
    fs.renameSync(this.paths.audit, join(this.paths.auditArchive, archiveName(this.head, day)));
    this.open(at);
  }
}

/** A file's last whole lines, and how many bytes follow them. */
function readTail(path: string): { lines: string[]; unfinished: number; size: number } {
  const { tail, size } = tailOf(path, TAIL_BYTES);
  const end = tail.lastIndexOf("\n") + 1;
  return { lines: tail.toString("utf8", 0, end).split("\n").slice(0, -1), unfinished: tail.length - end, size };
}
