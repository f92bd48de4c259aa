import { Database } from "bun:sqlite";
import { existsSync } from "node:fs";
import type { Line, Link } from "../audit/chain";
import { storedLink } from "../audit/log";
import { type Verdict, verifyAudit } from "../audit/verify";
import { invalidInput } from "../errors";
import { abbreviateHome, type Paths, pathsIn } from "../paths";
import { parseDate } from "../time";
import type { Handler, Invocation } from "./command";
import { report } from "./daemon-access";
import { paint, safeLine, table } from "./terminal";

const MAX_LISTED = 100_000;

function storedLinks(paths: Paths): (Link | undefined)[] {
  if (!existsSync(paths.state)) return [];
  using state = new Database(paths.state, { readonly: true });
  state.run("PRAGMA busy_timeout = 1000");
  // The daemon may be creating the file at this moment.
  if (!state.query("SELECT 1 FROM sqlite_master WHERE name = 'audit_links'").get()) return [];
  return [storedLink(state, "head"), storedLink(state, "anchor")];
}

/** Works on the raw line, since parsing a million of them would take longer than verifying them. */
function filterFrom({ text }: Invocation): (line: string) => boolean {
  const [after = 0, before = Number.POSITIVE_INFINITY] = ["after", "before"].map((option) => {
    const at = text(option) === undefined ? undefined : parseDate(text(option)!);
    if (text(option) !== undefined && at === undefined)
      throw invalidInput(`--${option} is not a date`, "Write it like 2027-01-31 or 2027-01-31T09:00.");
    return at;
  });
  const exact = ["agent", "result"].flatMap((key) =>
    text(key) === undefined ? [] : `"${key}":${JSON.stringify(text(key))}`,
  );
  const chat = text("chat")
    ?.toLowerCase()
    .replace(/(?<=^[+\d\s().-]*)[\s().-]/g, "");
  const dated = after > 0 || before < Number.POSITIVE_INFINITY;
  return (line) => {
    if (!exact.every((part) => line.includes(part))) return false;
    if (chat && !/"chat":"([^"]*)/.exec(line)?.[1]?.toLowerCase().includes(chat)) return false;
    const at = dated ? Date.parse(/"at":"([^"]*)/.exec(line)?.[1] ?? "") : 0;
    return at >= after && at < before;
  };
}

function verdictWords({ entries, break: broken, interrupted, headMissing }: Verdict, home: string): string {
  if (broken) {
    const what = {
      changed: "was changed",
      removed: "was removed",
      inserted: "has a line inserted before it",
      "cut off": "and all after it were cut off",
    };
    const where = `${abbreviateHome(broken.file, home)}, line ${broken.line}`;
    return paint("red", `The audit has been tampered with: entry ${broken.entry} ${what[broken.kind]} (${where}).`);
  }
  return [
    `The audit is intact: ${entries} ${entries === 1 ? "entry" : "entries"} verified.`,
    interrupted && "Its last line is unfinished, as a crash leaves it. Nothing was done on that line's account.",
    headMissing && "state.db has no record of its last entry, so a cut tail would not show.",
  ]
    .filter(Boolean)
    .join(" ");
}

function parsed(text: string): Line[] {
  try {
    return [Object(JSON.parse(text))];
  } catch {
    return [];
  }
}

export const audit: Handler = async (invocation) => {
  const paths = pathsIn();
  const wanted = filterFrom(invocation);
  const limit = Math.min(Math.floor(invocation.number("limit") ?? 20), MAX_LISTED);
  const ring: string[] = [];
  let matches = 0;
  const [head, anchor] = storedLinks(paths);
  const verdict = verifyAudit(paths, head, anchor, (line) => {
    if (limit > 0 && wanted(line)) ring[matches++ % limit] = line;
  });
  const decisions = [...ring.slice(matches % limit), ...ring.slice(0, matches % limit)].flatMap(parsed);
  const rows = decisions.map(({ n, at, agent, tool, chat, result, rule }) =>
    [n, String(at).slice(0, 19).replace("T", " "), agent, tool, chat, result, rule].map((cell) =>
      safeLine(String(cell ?? "")),
    ),
  );
  report(invocation, { ...verdict, decisions }, () =>
    [table(rows), verdictWords(verdict, paths.home)].filter(Boolean).join("\n\n"),
  );
  return verdict.intact ? 0 : 1;
};
