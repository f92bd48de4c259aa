/** Adds imsgc to the agents' own files, or takes it out, and touches nothing else in them. */
import {
  chmodSync,
  existsSync,
  mkdirSync,
  readFileSync,
  realpathSync,
  renameSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { basename, dirname } from "node:path";
import { codeOf, ImsgcError, reasonOf } from "../errors";
import { type Format, json, type KeyPath } from "./registration-json";
import type { AgentApp } from "./registration-targets";
import { toml } from "./registration-toml";

const MAX_BYTES = 64 << 20;
const OUR_PROGRAM = /^imsgc(-service)?$/;
const OUR_HOOK = /^(?:'((?:[^']|'\\'')+)'|"([^"]+)"|(\S+)) hook (?:claude|codex)$/;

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

/** Every hook that runs imsgc: where it is, and which imsgc it runs. */
export function ourHooks(content: unknown): { event: string; path: KeyPath; program: string }[] {
  return Object.keys(Object(at(content, "hooks"))).flatMap((event) =>
    listAt(content, "hooks", event).flatMap((group, g) =>
      listAt(group, "hooks").flatMap((handler, h) => {
        const command = String(at(handler, "command"));
        const [, quoted, ...other] = OUR_HOOK.exec(command) ?? [];
        const inShell = quoted?.replaceAll("'\\''", "'") ?? other.find(Boolean);
        const program = at(handler, "args", 0) === "hook" ? command : (inShell ?? "");
        return OUR_PROGRAM.test(basename(program)) ? { event, path: ["hooks", event, g, "hooks", h], program } : [];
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
      const handler = hooks.handler(imsgc);
      const known = ourHooks(content).filter((hook) => hook.event === event);
      if (known.length === 0) return [{ path: ["hooks", event, -1], value: { hooks: [handler] } }];
      return known
        .filter(({ program }) => program !== imsgc)
        .map(({ path }) => ({ path, value: { ...Object(at(content, ...path)), ...handler } }));
    });
  return [...changes, { file: hooks.file, edits: handlers }];
}

export function removal({ servers, hooks }: AgentApp): Change[] {
  const path = [servers.table, "imsgc"];
  const server = { file: servers.file, edits: (content: unknown) => (at(content, ...path) ? [{ path }] : []) };
  // Last first, so that each index still holds. A group goes whole when imsgc is all that it runs.
  const handlers = (content: unknown): Edit[] =>
    ourHooks(content)
      .reverse()
      .map(({ path }) => ({ path: listAt(content, ...path.slice(0, 4)).length === 1 ? path.slice(0, 3) : path }));
  return hooks ? [server, { file: hooks.file, edits: handlers }] : [server];
}

function formatOf(file: string): Format {
  return file.endsWith(".toml") ? toml : json;
}

function explained<T>(file: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    const why = error instanceof SyntaxError ? error.message : codeOf(error) || reasonOf(error);
    throw new ImsgcError("agent_config", `${file} cannot be edited: ${why}`, {
      fix: "It is unchanged. Correct it and run `imsgc init` again, or edit imsgc's entry by hand.",
    });
  }
}

function load(file: string): { mark: string; text: string } {
  const stat = statSync(file, { throwIfNoEntry: false });
  if (stat && (!stat.isFile() || stat.size > MAX_BYTES)) throw new SyntaxError("it is not a file of under 64 MB");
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

/** Every value by its path, but for imsgc's own, whose places shift. */
function othersIn(content: unknown): string[] {
  const ours = ourHooks(content).map(({ path }) => path.join());
  const walk = (node: unknown, path: KeyPath): string[] => {
    if (ours.includes(path.join()) || (path.length === 2 && path[1] === "imsgc")) return [];
    if (typeof node !== "object" || !node || node instanceof Date)
      return path.length === 4 && path[3] === "matcher"
        ? []
        : [`${path.filter((key) => typeof key === "string")}=${node}`];
    return Object.entries(node).flatMap(([key, inner]) => walk(inner, [...path, Array.isArray(node) ? +key : key]));
  };
  return walk(content, []).sort();
}

/** Reads the file afresh, since its own program may have written it while the person was deciding. */
export function apply({ file, edits }: Change): void {
  explained(file, () => {
    const format = formatOf(file);
    const { mark, text } = load(file);
    const before = format.parse(text);
    const edited = edits(before).reduce(
      (so, { path, value }) => (value === undefined ? format.remove(so, path) : format.set(so, path, value)),
      text,
    );
    if (!isFaithful(format, edited, before, edits))
      throw new SyntaxError("it is laid out in a way that imsgc does not edit");
    // A link into a dotfiles repository stays a link.
    const real = existsSync(file) ? realpathSync(file) : file;
    const draft = `${real}.imsgc-${process.pid}`;
    mkdirSync(dirname(real), { recursive: true });
    writeFileSync(draft, mark + edited, { mode: 0o600, flush: true });
    if (existsSync(real)) chmodSync(draft, statSync(real).mode & 0o777);
    renameSync(draft, real);
  });
}

function isFaithful(format: Format, edited: string, before: unknown, edits: Change["edits"]): boolean {
  try {
    const after = format.parse(edited);
    return edits(after).length === 0 && Bun.deepEquals(othersIn(after), othersIn(before));
  } catch {
    return false;
  }
}
