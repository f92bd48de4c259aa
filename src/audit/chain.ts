/** The format of the audit: JSON lines, each closed by the hash of the line before and its own contents. */
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { ImsgcError } from "../errors";
import type { Paths } from "../paths";

const AUDIT_FORMAT = 1;

/** Never a body, a query, a token or a mail identifier. */
export interface Entry {
  agent?: string;
  client?: string;
  tool: string;
  chat?: string;
  /** "allowed" or "refused" for a decision; otherwise what became of something. */
  result: string;
  rule?: string;
  layer?: string;
  length?: number;
  digest?: string;
  files?: number;
}

export interface Line extends Entry {
  n: number;
  v: number;
  at: string;
}

/** A line's number and hash. */
export interface Link {
  n: number;
  hash: string;
}

export const GENESIS: Link = { n: 0, hash: "0".repeat(64) };
const HASH_OPENING = ',"hash":"';
const HASH_SUFFIX_LENGTH = HASH_OPENING.length + 64 + 2;

export function writeLine(previous: Link, at: string, entry: Entry): { text: string; link: Link } {
  const n = previous.n + 1;
  const contents = JSON.stringify({ n, v: AUDIT_FORMAT, at, ...entry }).slice(0, -1);
  const hash = Bun.SHA256.hash(previous.hash + contents, "hex");
  return { text: `${contents}${HASH_OPENING}${hash}"}\n`, link: { n, hash } };
}

export function numberOf(line: string): number {
  return line.startsWith('{"n":') ? Number.parseInt(line.slice(5, 22), 10) : Number.NaN;
}

/** A line in a later format can be neither verified nor continued. */
export function refuseNewerFormat(line: string): void {
  if (!(Number(/^\{"n":\d+,"v":(\d+),/.exec(line)?.[1]) > AUDIT_FORMAT)) return;
  throw new ImsgcError("audit_too_new", "The audit has a line from a newer imsgc", {
    fix: "Upgrade imsgc. If this is the newest, the line has been tampered with. The file has not been changed.",
  });
}

export function claimedLink(line: string): Link {
  return { n: numberOf(line), hash: line.slice(-66, -2) };
}

/** The line's link, if it is exactly what would follow `previous`. */
export function follows(previous: Link, line: string): Link | undefined {
  if (numberOf(line) !== previous.n + 1) return undefined;
  const hash = Bun.SHA256.hash(previous.hash + line.slice(0, -HASH_SUFFIX_LENGTH), "hex");
  return line.endsWith(`${HASH_OPENING}${hash}"}`) ? { n: previous.n + 1, hash } : undefined;
}

/** Earlier days, oldest first. Each is named for the number of its last line, and its date. */
export function archives(paths: Paths): string[] {
  try {
    const names = readdirSync(paths.auditArchive).filter((name) => name.endsWith(".jsonl"));
    return names.sort().map((name) => join(paths.auditArchive, name));
  } catch {
    return [];
  }
}

export function archiveName(last: Link, day: string): string {
  return `${String(last.n).padStart(12, "0")}-${day}.jsonl`;
}
