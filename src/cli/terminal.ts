import { fstatSync, writeSync } from "node:fs";
import { codeOf, needsTerminal, type Problem } from "../errors";

const STYLES = { bold: 1, dim: 2, red: 31, green: 32, yellow: 33, cyan: 36 };
// Control characters, and the marks that reverse the text after them.
const DANGEROUS = /[^\P{Cc}\n\t]|[\u2028\u2029\u202a-\u202e\u2066-\u2069]/gu;

export function isTerminal(descriptor: 0 | 1 | 2): boolean {
  // Loading the terminal streams takes milliseconds, and a pipe needs none.
  return (
    fstatSync(descriptor).isCharacterDevice() &&
    [process.stdin, process.stdout, process.stderr][descriptor]!.isTTY === true
  );
}

export function requireTerminal(what: string): void {
  if (!isTerminal(0) || !isTerminal(1)) throw needsTerminal(what);
}

let coloured: boolean | undefined;

export function paint(style: keyof typeof STYLES, text: string): string {
  coloured ??= isTerminal(1) && !process.env.NO_COLOR;
  return coloured && text ? `\x1b[${STYLES[style]}m${text}\x1b[0m` : text;
}

/** Other people's text, made unable to move the cursor or recolour the screen. */
export function safe(text: string): string {
  return text.replaceAll("\r\n", "\n").replace(DANGEROUS, "\ufffd");
}

export function safeLine(text: string): string {
  return safe(text).replace(/\s+/g, " ");
}

function write(descriptor: 1 | 2, text: string): void {
  const bytes = Buffer.from(`${text}\n`);
  for (let written = 0; written < bytes.length; ) {
    try {
      written += writeSync(descriptor, bytes, written);
    } catch (error) {
      // The reader has gone, as `head` does.
      if (codeOf(error) === "EPIPE") process.exit(0);
      if (codeOf(error) !== "EAGAIN") throw error;
      Bun.sleepSync(1);
    }
  }
}

/** A result. */
export function print(text: string): void {
  write(1, text);
}

/** Anything that is not the result. */
export function say(text: string): void {
  write(2, text);
}

export function printJson(value: unknown): void {
  print(
    JSON.stringify(value).replace(
      DANGEROUS,
      (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
    ),
  );
}

export function printProblem({ message, fix, retryAt, candidates = [] }: Problem): void {
  const advice = retryAt ? `Try again at ${shortDate(retryAt)}.` : fix;
  say(safe(`imsgc: ${message}.\n${advice}`));
  if (candidates.length) say(table(candidates.map(({ name, guid }) => [`  ${safeLine(name)}`, safeLine(guid)])));
}

/** "2027-01-04 09:30", from an ISO date that is already in local time. */
export function shortDate(iso: string): string {
  return `${iso.slice(0, 10)} ${iso.slice(11, 16)}`;
}

export function table(rows: string[][]): string {
  const widths = rows[0]?.map((_, column) =>
    rows.reduce((widest, row) => Math.max(widest, Bun.stringWidth(row[column] ?? "")), 0),
  );
  const pad = (cell: string, column: number): string =>
    cell + " ".repeat(Math.max(0, Math.min(widths![column]!, 60) - Bun.stringWidth(cell)));
  return rows.map((row) => row.map(pad).join("  ").trimEnd()).join("\n");
}

export function confirm(question: string): boolean {
  return /^y(es)?$/i.test(prompt(`${question} [y/N]`)?.trim() ?? "");
}
