/** Changes keys in a TOML file and leaves every other line, and every comment, as it is. */
import { parse } from "smol-toml";
import { invalidInput } from "../errors";
import { isTable, type Table, valueAt } from "./toml-document";

/** A string, a comment, a mark or a bare word. The parser keeps no positions, and has already accepted the text. */
const TOKEN =
  /"""(?:\\.|[^\\])*?"{3,5}|'''.*?'{3,5}|"(?:\\.|[^"\\])*"|'[^']*'|#[^\r\n]*|[[\]{}=,\n]|[^\s"'#[\]{}=,]+/gs;

/** A header, a key with its value, a comment or an empty line. */
interface Statement {
  text: string;
  /** The table that it opens or lies in. */
  table: string[];
  /** The whole path of a header or a key. */
  path?: string[];
  /** A key's value, as tokens with their places in `text`. */
  value?: Token[];
}

interface Token {
  text: string;
  start: number;
  end: number;
}

export function parseToml(text: string): Table {
  return parse(text, { integersAsBigInt: "asNeeded" });
}

function onlyPath(value: unknown): string[] {
  const [entry] = isTable(value) ? Object.entries(value) : [];
  return entry ? [entry[0], ...onlyPath(entry[1])] : [];
}

const isComment = ({ text }: Token): boolean => text.startsWith("#");

function statementsOf(source: string): Statement[] {
  const statements: Statement[] = [];
  let [table, tokens, start, depth] = [[] as string[], [] as Token[], 0, 0];
  for (const { 0: token, index } of `${source}\n`.matchAll(TOKEN)) {
    depth += Number(token === "[" || token === "{") - Number(token === "]" || token === "}");
    if (token !== "\n") tokens.push({ text: token, start: index - start, end: index - start + token.length });
    if (token !== "\n" || depth > 0) continue;
    const text = source.slice(start, index + 1);
    const equals = tokens.findIndex((one) => one.text === "=");
    if (equals >= 0) {
      const path = [...table, ...onlyPath(parse(`${text.slice(0, tokens[equals]!.end)}0`))];
      const value = tokens.slice(equals + 1, tokens.findLastIndex((one) => !isComment(one)) + 1);
      statements.push({ text, table, path, value });
    } else if (tokens[0]?.text === "[") {
      table = onlyPath(parse(text));
      statements.push({ text, table, path: table });
    } else if (text) statements.push({ text, table });
    [tokens, start] = [[], index + 1];
  }
  return statements;
}

function startsWith(whole: unknown[] | undefined, start: unknown[]): boolean {
  return whole !== undefined && start.every((part, n) => part === whole[n]);
}

function keyText(path: string[]): string {
  return path.map((part) => (/^[\w-]+$/.test(part) ? part : JSON.stringify(part))).join(".");
}

function valueText(value: unknown): string {
  if (isTable(value)) {
    const pairs = Object.entries(value).map(([key, inner]) => `${keyText([key])} = ${valueText(inner)}`);
    return `{ ${pairs.join(", ")} }`;
  }
  if (!Array.isArray(value)) return typeof value === "string" ? JSON.stringify(value) : String(value);
  const items = value.map(valueText);
  return items.join().length > 90 ? `[\n${items.map((item) => `  ${item},\n`).join("")}]` : `[${items.join(", ")}]`;
}

/** A line for each value, with dotted keys for inner tables. */
function linesFor(path: string[], value: unknown): string {
  if (!isTable(value)) return `${keyText(path)} = ${valueText(value)}\n`;
  return Object.entries(value)
    .map(([key, inner]) => linesFor([...path, key], inner))
    .join("");
}

function withValue(node: unknown, [first, ...rest]: string[], value: unknown): unknown {
  if (first === undefined) return value;
  const table = isTable(node) ? node : {};
  return { ...table, [first]: withValue(valueAt(table, [first]), rest, value) };
}

export class TomlEditor {
  private readonly newline: string;
  private root: Table;

  constructor(public text: string) {
    this.newline = text.includes("\r\n") ? "\r\n" : "\n";
    this.root = parseToml(text);
  }

  get(...path: string[]): unknown {
    return valueAt(this.root, path);
  }

  /**
   * Takes the first way of writing it that the parser reads as this change and no other.
   * `header` is the table to open if none that could hold it is there.
   */
  set(path: string[], value: unknown, header = isTable(value) ? path : path.slice(0, -1)): void {
    if (Bun.deepEquals(this.get(...path), value)) return;
    const wanted = withValue(this.root, path, value) as Table;
    for (const edit of this.edits(path, wanted, header)) {
      try {
        if (!Bun.deepEquals(parseToml(edit), wanted)) continue;
      } catch {
        continue;
      }
      [this.text, this.root] = [edit, wanted];
      return;
    }
    const fix = "Put that table under a [header] of its own, and try again. Nothing has changed.";
    throw invalidInput(`\`${keyText(path)}\` cannot be set without rewriting its file`, fix);
  }

  /** Takes out a table's headers and keys, and the empty line above each header. */
  remove(path: string[]): void {
    const statements = statementsOf(this.text);
    const holder = statements.find((one) => one.value && startsWith(path.slice(0, -1), one.path!));
    if (holder) {
      const { [path.at(-1)!]: _, ...rest } = this.get(...path.slice(0, -1)) as Table;
      return this.set(path.slice(0, -1), rest);
    }
    const goes = (one?: Statement): boolean => startsWith(one?.path, path);
    const leads = (one: Statement, next?: Statement): boolean => !one.text.trim() && goes(next) && !next!.value;
    const kept = statements.filter((one, n) => !goes(one) && !leads(one, statements[n + 1]));
    this.text = kept.map(({ text }) => text).join("");
    this.root = parseToml(this.text);
  }

  private *edits(path: string[], wanted: Table, header: string[]): Iterable<string> {
    const whole = this.text.endsWith("\n") || !this.text ? this.text : this.text + this.newline;
    const lines = (table: string[]): string => this.native(linesFor(path.slice(table.length), valueAt(wanted, path)));
    const opening = header.length ? `${whole && "\n"}[${keyText(header)}]\n` : "";
    const appended = whole + this.native(opening) + lines(header);
    if (this.get(...header) === undefined) yield appended;

    const statements = statementsOf(whole);
    const texts = statements.map(({ text }) => text);
    const holder = statements.findIndex((one) => one.value && startsWith(path, one.path!));
    if (holder >= 0) yield texts.with(holder, this.rewritten(statements[holder]!, wanted)).join("");
    for (let depth = path.length - 1; depth >= 0; depth--) {
      const table = path.slice(0, depth);
      const last = statements.findLastIndex((one) => one.path && Bun.deepEquals(one.table, table));
      if (last >= 0) yield texts.toSpliced(last + 1, 0, lines(table)).join("");
      if (depth === header.length) yield appended;
    }
  }

  private rewritten({ text, path, value }: Statement, wanted: Table): string {
    const [was, now] = [this.get(...path!), valueAt(wanted, path!)];
    const tokens = value!;
    if (Array.isArray(was) && Array.isArray(now) && was.length > 0 && startsWith(now, was)) {
      // A list grows after its last entry, and after the comment on that entry's line.
      const { end } = tokens.slice(0, -1).findLast((one) => one.text !== "," && !isComment(one))!;
      const [remark = "", comma] = /^[ \t]*(,?)[ \t]*#[^\r\n]*/.exec(text.slice(end)) ?? [];
      const gap = text.trimEnd().includes("\n") ? `${this.newline}  ` : " ";
      const added = now.slice(was.length).map((item) => gap + valueText(item));
      const more = comma ? `${remark}${added.join(",")},` : `,${remark}${added.join(",")}`;
      return text.slice(0, end) + more + text.slice(end + remark.length);
    }
    // The comments inside the old value move above it.
    const comments = tokens.filter(isComment).map((one) => one.text + this.newline);
    const [before, after] = [text.slice(0, tokens[0]!.start), text.slice(tokens.at(-1)!.end)];
    return comments.join("") + before + this.native(valueText(now)) + after;
  }

  private native(text: string): string {
    return text.replaceAll("\n", this.newline);
  }
}

/** The lines that differ, each group under the header of its table. Lines are added or replaced, never moved. */
export function changedLines(before: string, after: string): string[] {
  const name = ({ table, path, text }: Statement): string => JSON.stringify(path ?? [table, text.trim()]);
  const old = new Map(statementsOf(before).map((one) => [name(one), one.text]));
  const linesOf = (text = ""): Set<string> => new Set(text.split(/\r?\n/).filter((line) => line.trim()));
  const shown: string[] = [];
  let context: string[] = [];
  for (const statement of statementsOf(after)) {
    const [was, now] = [linesOf(old.get(name(statement))), linesOf(statement.text)];
    const removed = [...was.difference(now)].map((line) => `- ${line}`);
    const kept = [...now].map((line) => `${was.has(line) ? " " : "+"} ${line}`);
    const same = Bun.deepEquals(was, now);
    if (statement.path && !statement.value) context = same ? kept : [];
    if (!same) shown.push(...context.splice(0), ...removed, ...kept);
  }
  return shown;
}
