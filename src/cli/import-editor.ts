/** Changes keys in a TOML file and leaves every other line, and every comment, as it is. */
import { parse } from "smol-toml";
import { invalidInput } from "../errors";
import { isTable, type Table, valueAt } from "../policy/toml-document";

/** A header, a key with its value, a comment or an empty line. */
interface Statement {
  text: string;
  /** The table that it opens or lies in. */
  table: string[];
  /** For a key: its whole path, and where its value starts in `text`. */
  key?: { path: string[]; valueAt: number };
  isHeader?: true;
}

function parsed(text: string): Table | undefined {
  try {
    return parse(text);
  } catch {
    return undefined;
  }
}

function onlyPath(value: unknown): string[] {
  const [entry] = isTable(value) ? Object.entries(value) : [];
  return entry ? [entry[0], ...onlyPath(entry[1])] : [];
}

/** The parser keeps no positions, but a statement is the fewest lines that parse by themselves. */
function statementsOf(source: string): Statement[] {
  const statements: Statement[] = [];
  let table: string[] = [];
  let text = "";
  for (const line of source.split(/(?<=\n)/)) {
    text += line;
    const alone = parsed(text);
    if (!alone) continue;
    if (/^\s*\[/.test(text)) {
      table = onlyPath(alone);
      statements.push({ text, table, isHeader: true });
    } else if (Object.keys(alone).length > 0) {
      const starts = Array.from(text.matchAll(/=[ \t]*/g), (match) => match.index + match[0].length);
      const valueAt = starts.find((at) => parsed(`${text.slice(0, at)}0`))!;
      statements.push({
        text,
        table,
        key: { path: [...table, ...onlyPath(parse(`${text.slice(0, valueAt)}0`))], valueAt },
      });
    } else statements.push({ text, table });
    text = "";
  }
  return statements;
}

function startsWith(path: string[], start: string[]): boolean {
  return start.length <= path.length && start.every((part, n) => part === path[n]);
}

function keyText(path: string[]): string {
  return path.map((part) => (/^[\w-]+$/.test(part) ? part : JSON.stringify(part))).join(".");
}

function valueText(value: unknown): string {
  if (isTable(value)) {
    return `{ ${Object.entries(value)
      .map(([key, inner]) => `${keyText([key])} = ${valueText(inner)}`)
      .join(", ")} }`;
  }
  if (!Array.isArray(value)) return JSON.stringify(value);
  const items = value.map(valueText);
  return items.join().length > 90 ? `[\n${items.map((item) => `  ${item},\n`).join("")}]` : `[${items.join(", ")}]`;
}

function withValue(node: unknown, [first, ...rest]: string[], value: unknown): unknown {
  if (first === undefined) return value;
  const table = isTable(node) ? node : {};
  return { ...table, [first]: withValue(valueAt(table, [first]), rest, value) };
}

export class ConfigEditor {
  private readonly newline: string;
  private root: Table;

  constructor(public text: string) {
    this.newline = text.includes("\r\n") ? "\r\n" : "\n";
    this.root = parse(text);
  }

  get(...path: string[]): unknown {
    return valueAt(this.root, path);
  }

  /** Takes the first way of writing it that the parser reads as this change and no other. */
  set(path: string[], value: unknown, header = path.slice(0, -1)): void {
    if (Bun.deepEquals(this.get(...path), value)) return;
    const wanted = withValue(this.root, path, value) as Table;
    const text = this.text.endsWith("\n") || !this.text ? this.text : this.text + this.newline;
    for (const edit of this.edits(statementsOf(text), path, wanted, header)) {
      if (!Bun.deepEquals(parsed(edit), wanted)) continue;
      [this.text, this.root] = [edit, wanted];
      return;
    }
    const fix = "Put that table under a [header] of its own, and import again. Nothing has changed.";
    throw invalidInput(`\`${keyText(path)}\` cannot be set without rewriting the config`, fix);
  }

  private *edits(statements: Statement[], path: string[], wanted: Table, header: string[]): Iterable<string> {
    const texts = statements.map(({ text }) => text);
    const native = (text: string): string => text.replaceAll("\n", this.newline);
    const line = (table: string[]): string =>
      native(`${keyText(path.slice(table.length))} = ${valueText(valueAt(wanted, path))}\n`);
    const holder = statements.findIndex(({ key }) => key && startsWith(path, key.path));
    if (holder >= 0) {
      const { text, key } = statements[holder]!;
      const [was, value] = [this.get(...key!.path), valueAt(wanted, key!.path)];
      for (const changed of replacements(text, key!.valueAt, was, value, native))
        yield texts.with(holder, changed).join("");
      return;
    }
    const within = (table: string[]): string[] => {
      const last = statements.findLastIndex((one) => (one.key || one.isHeader) && Bun.deepEquals(one.table, table));
      return last < 0 ? [] : [texts.toSpliced(last + 1, 0, line(table)).join("")];
    };
    for (let depth = path.length - 1; depth >= header.length; depth--) yield* within(path.slice(0, depth));
    yield texts.join("") +
      native(header.length ? `${texts.length ? "\n" : ""}[${keyText(header)}]\n` : "") +
      line(header);
    for (let depth = header.length - 1; depth >= 0; depth--) yield* within(path.slice(0, depth));
  }
}

function* replacements(text: string, start: number, was: unknown, value: unknown, native: (text: string) => string) {
  if (Array.isArray(was) && Array.isArray(value) && was.length > 0 && startsWith(value, was)) {
    // A list grows after its last entry, which keeps the comments inside it.
    const added = value.slice(was.length).map(valueText);
    const multiline = text.trimEnd().includes("\n");
    for (const { index } of text.matchAll(/(?<=["'])/g)) {
      const more = added.map((item) => (multiline ? native(`,\n  ${item}`) : `, ${item}`)).join("");
      if (!multiline || !/^,?[ \t]*#/.test(text.slice(index))) yield text.slice(0, index) + more + text.slice(index);
    }
    for (const { index } of text.matchAll(/^[ \t]*\]/gm)) {
      yield text.slice(0, index) + native(added.map((item) => `  ${item},\n`).join("")) + text.slice(index);
    }
    for (const { index } of text.matchAll(/(?<=["'])/g))
      yield `${text.slice(0, index)}, ${added.join(", ")}${text.slice(index)}`;
  }
  const ends = Array.from(text.matchAll(/(?<![ \t\r])[ \t]*(?:#|\r?\n)/g), ({ index }) => index);
  const end = ends.find((at) => at > start && parsed(text.slice(0, at)));
  yield text.slice(0, start) + native(valueText(value)) + text.slice(end);
}

/** The lines that differ, each group under the header of its table. Lines are added or replaced, never moved. */
export function changedLines(before: string, after: string): string[] {
  const name = ({ table, key, text }: Statement): string => JSON.stringify(key?.path ?? [table, text.trim()]);
  const old = new Map(statementsOf(before).map((one) => [name(one), one.text]));
  const linesOf = (text = ""): string[] => text.split(/\r?\n/).filter((line) => line.trim());
  const shown: string[] = [];
  let context: string[] = [];
  for (const statement of statementsOf(after)) {
    const [was, now] = [linesOf(old.get(name(statement))), linesOf(statement.text)];
    const removed = was.filter((line) => !now.includes(line)).map((line) => `- ${line}`);
    const kept = now.map((line) => `${was.includes(line) ? " " : "+"} ${line}`);
    const same = Bun.deepEquals(was, now);
    if (statement.isHeader) context = same ? kept : [];
    if (!same) shown.push(...context.splice(0), ...removed, ...kept);
  }
  return shown;
}
