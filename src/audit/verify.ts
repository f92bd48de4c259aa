import { closeSync, existsSync, openSync, readSync } from "node:fs";
import { StringDecoder } from "node:string_decoder";
import type { Paths } from "../paths";
import { archives, follows, GENESIS, type Link, numberOf, refuseNewerFormat } from "./chain";

const CHUNK_BYTES = 1 << 16;
const MAX_LINE_LENGTH = 1 << 16;

export interface Break {
  kind: "changed" | "removed" | "inserted" | "cut off";
  /** The number of the first entry that is affected. */
  entry: number;
  file: string;
  line: number;
}

export interface Verdict {
  intact: boolean;
  /** How many entries were verified. */
  entries: number;
  break?: Break;
  /** The last line was never finished, which is what a crash leaves. Nothing was done on its account. */
  interrupted?: true;
  /** With no head in state.db, a cut tail would not show. */
  headMissing?: true;
}

/** Calls `visit` with each whole line until it returns false, in constant memory. Returns what follows the last. */
function eachLine(path: string, visit: (line: string) => boolean): string {
  if (!existsSync(path)) return "";
  const descriptor = openSync(path, "r");
  const chunk = Buffer.alloc(CHUNK_BYTES);
  const decoder = new StringDecoder();
  let rest = "";
  try {
    for (let size = readSync(descriptor, chunk); size > 0; size = readSync(descriptor, chunk)) {
      const lines = (rest + decoder.write(chunk.subarray(0, size))).split("\n");
      rest = lines.pop()!.slice(-MAX_LINE_LENGTH);
      if (!lines.every(visit)) return "";
    }
    return rest;
  } finally {
    closeSync(descriptor);
  }
}

/** Read `head` before calling, so that lines written meanwhile only make the files longer. */
export function verifyAudit(
  paths: Paths,
  head?: Link,
  anchor: Link = GENESIS,
  onLine?: (line: string) => void,
): Verdict {
  let link = anchor;
  let broken: Break | undefined;
  let unfinished = "";
  let place = { file: paths.audit, line: 0 };
  let settled = false;
  const visit = (text: string): boolean => {
    place.line++;
    if (broken && !settled) {
      // Only the next line tells an inserted line from a changed one.
      if (follows(link, text)) broken.kind = "inserted";
      settled = true;
    } else if (!broken) {
      const next = follows(link, text);
      if (!next) refuseNewerFormat(text);
      const n = next?.n ?? numberOf(text);
      // A crash during pruning can leave a day that the anchor already covers.
      if (link === anchor && n > 0 && n <= anchor.n) return true;
      if (next && (next.n !== head?.n || next.hash === head.hash)) link = next;
      else
        broken = {
          kind: n > link.n + 1 ? "removed" : n <= link.n ? "inserted" : "changed",
          entry: link.n + 1,
          ...place,
        };
    }
    onLine?.(text);
    return !settled || onLine !== undefined;
  };
  for (const file of [...archives(paths), paths.audit]) {
    place = { file, line: 0 };
    unfinished = eachLine(file, visit);
    if (unfinished && file !== paths.audit) visit(unfinished);
  }
  if (!broken && head && link.n < head.n)
    broken = { kind: "cut off", entry: link.n + 1, file: place.file, line: place.line + 1 };
  return {
    intact: !broken,
    entries: link.n - anchor.n,
    break: broken,
    interrupted: (!broken && unfinished !== "") || undefined,
    headMissing: (!head && link.n > 0) || undefined,
  };
}
