/** Adds imsgc to the agents' own files, or takes it out, and touches nothing else in them. */
import { readFileSync, statSync } from "node:fs";
import { basename } from "node:path";
import { TomlError } from "smol-toml";
import { codeOf, ImsgcError, reasonOf } from "../errors";
import { parseToml, TomlEditor } from "../policy/toml-editor";
import { replaceFile } from "../replace-file";
import { editJson, type KeyPath, parseJson } from "./registration-json";
import { type AgentApp, shellWord } from "./registration-targets";

const MAX_BYTES = 64 << 20;
const OUR_PROGRAM = /^imsgc(-service)?$/;
const RUNS_OUR_HOOK = /(?<![\w-])imsgc(-service)?["']? +hook /;
/** A shell command that is one program with plain arguments: the program as written, and those. */
const PLAIN_COMMAND = /^('(?:[^']|'\\'')+'|"[^"]+"|[^\s=;&|]+)( +hook [\w .='"-]+)$/;

/** With no value, a removal. */
export interface Edit {
  path: KeyPath;
  value?: unknown;
}

/** One file, and the edits that its content calls for. */
export interface Change {
  file: string;
  edits(content: unknown): Edit[];
}

export function at(content: unknown, ...path: KeyPath): unknown {
  return path.reduce<unknown>((node, key) => Object(node)[key], content);
}

function listAt(content: unknown, ...path: KeyPath): unknown[] {
  const list = at(content, ...path);
  return Array.isArray(list) ? list : [];
}

export interface OurHook {
  event: string;
  path: KeyPath;
  /** Which imsgc it runs. Absent for a shell command that does more, which is the owner's to change. */
  program?: string;
  /** What follows the program, in a shell command. */
  rest?: string;
}

export function ourHooks(content: unknown): OurHook[] {
  return Object.keys(Object(at(content, "hooks"))).flatMap((event) =>
    listAt(content, "hooks", event).flatMap((group, g) =>
      listAt(group, "hooks").flatMap((handler, h): OurHook[] => {
        const place = { event, path: ["hooks", event, g, "hooks", h] };
        const command = String(at(handler, "command"));
        if (at(handler, "args", 0) === "hook" && OUR_PROGRAM.test(basename(command)))
          return [{ ...place, program: command }];
        if (!RUNS_OUR_HOOK.test(command)) return [];
        const [, written, rest] = PLAIN_COMMAND.exec(command.trim()) ?? [];
        return [{ ...place, program: written?.replace(/^(["'])(.*)\1$/, "$2").replaceAll("'\\''", "'"), rest }];
      }),
    ),
  );
}

/** An entry that is already there keeps its options; one that runs a program of the owner's own is left alone. */
export function registration({ servers, hooks }: AgentApp, imsgc: string, withHooks: boolean): Change[] {
  const path = [servers.table, "imsgc"];
  const server = (content: unknown): Edit[] => {
    if (!at(content, ...path)) return [{ path, value: { command: imsgc, args: ["mcp"], ...servers.extras } }];
    const command = String(at(content, ...path, "command"));
    return command !== imsgc && OUR_PROGRAM.test(basename(command))
      ? [{ path: [...path, "command"], value: imsgc }]
      : [];
  };
  const changes = [{ file: servers.file, edits: server }];
  if (!hooks || !withHooks) return changes;
  const handlers = (content: unknown): Edit[] =>
    hooks.events.flatMap((event): Edit[] => {
      const known = ourHooks(content).filter((hook) => hook.event === event);
      if (known.length === 0) return [{ path: ["hooks", event, -1], value: { hooks: [hooks.handler(imsgc)] } }];
      return known
        .filter(({ program }) => program && program !== imsgc)
        .map(({ path, rest }) => ({ path: [...path, "command"], value: rest ? shellWord(imsgc) + rest : imsgc }));
    });
  return [...changes, { file: hooks.file, edits: handlers }];
}

export function removal({ servers, hooks }: AgentApp): Change[] {
  const path = [servers.table, "imsgc"];
  const server = { file: servers.file, edits: (content: unknown) => (at(content, ...path) ? [{ path }] : []) };
  // Last first, so that each index still holds. A group goes whole when imsgc is all that it runs.
  const handlers = (content: unknown): Edit[] =>
    ourHooks(content)
      .filter(({ program }) => program)
      .reverse()
      .map(({ path }) => ({ path: listAt(content, ...path.slice(0, 4)).length === 1 ? path.slice(0, 3) : path }));
  return hooks ? [server, { file: hooks.file, edits: handlers }] : [server];
}

function editToml(text: string, path: KeyPath, value: unknown): string {
  const editor = new TomlEditor(text);
  if (value === undefined) editor.remove(path.map(String));
  else editor.set(path.map(String), value);
  return editor.text;
}

function formatOf(file: string) {
  return file.endsWith(".toml")
    ? { empty: "", parse: parseToml, edit: editToml }
    : { empty: "{}\n", parse: parseJson, edit: editJson };
}

function explained<T>(file: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    if (error instanceof ImsgcError) throw error;
    // The TOML parser's own message quotes the file, which holds other servers' keys.
    const why = error instanceof TomlError ? `line ${error.line} is not valid TOML` : codeOf(error) || reasonOf(error);
    throw new ImsgcError("agent_config", `${file} cannot be edited: ${why}`, {
      fix: "It is unchanged. Correct it, or edit imsgc's entry by hand.",
    });
  }
}

function load(file: string): { mark: string; text: string } {
  const stat = statSync(file, { throwIfNoEntry: false });
  if (stat && (!stat.isFile() || stat.size > MAX_BYTES)) throw new SyntaxError("it is not a file of at most 64 MB");
  const bytes = stat ? readFileSync(file) : Buffer.alloc(0);
  const whole = bytes.toString();
  if (!bytes.equals(Buffer.from(whole))) throw new SyntaxError("it is not UTF-8");
  const mark = whole.startsWith("\ufeff") ? "\ufeff" : "";
  return { mark, text: whole.trim() ? whole.slice(mark.length) : formatOf(file).empty };
}

/** A file that does not exist reads as empty. */
export function contentOf(file: string): unknown {
  return explained(file, () => formatOf(file).parse(load(file).text));
}

/** Every value that imsgc could disturb, by its path, but for imsgc's own, whose places shift. */
function othersIn(content: unknown, tables: KeyPath): unknown[] {
  const ours = ourHooks(content).map(({ path }) => path.join());
  const walk = (node: unknown, path: KeyPath): unknown[] => {
    if (path.length === 1 && !tables.includes(path[0]!)) return [[path, node]];
    if (ours.includes(path.join()) || (path.length === 2 && path[1] === "imsgc")) return [];
    if (typeof node !== "object" || !node || node instanceof Date)
      return path.length === 4 && path[3] === "matcher" ? [] : [[path.filter((key) => typeof key === "string"), node]];
    return Object.entries(node).flatMap(([key, inner]) => walk(inner, [...path, Array.isArray(node) ? +key : key]));
  };
  return walk(content, []);
}

/** Reads the file afresh, since its own program may have written it while the person was deciding. */
export function apply({ file, edits }: Change): void {
  explained(file, () => {
    const { parse, edit } = formatOf(file);
    const { mark, text } = load(file);
    const before = parse(text);
    const due = edits(before);
    const edited = due.reduce((so, { path, value }) => edit(so, path, value), text);
    const after = parse(edited);
    const tables = due.map(({ path }) => path[0]!);
    if (edits(after).length > 0 || !Bun.deepEquals(othersIn(after, tables), othersIn(before, tables)))
      throw new SyntaxError("it is laid out in a way that imsgc does not edit, or has a key twice");
    replaceFile(file, mark + edited);
  });
}
