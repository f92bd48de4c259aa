/** A parsed TOML file that can say which line a key is on. Errors never quote the file, which may be any file. */
import { parse, TomlError } from "smol-toml";
import { ImsgcError } from "../errors";
import { editDistance } from "../search/edit-distance";

export type Table = Record<string, unknown>;

export function isTable(value: unknown): value is Table {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !(value instanceof Date);
}

export function valueAt(table: Table, path: string[]): unknown {
  return path.reduce<unknown>(
    (node, key) => (isTable(node) && Object.hasOwn(node, key) ? node[key] : undefined),
    table,
  );
}

export function configError(file: string, line: number | undefined, problem: string, fix: string): ImsgcError {
  return new ImsgcError("config_invalid", `${file}${line ? `, line ${line}` : ""}: ${problem}`, {
    fix: `${fix} Until then, everything that this file governs is refused.`,
    layer: file,
  });
}

export class TomlDocument {
  readonly root: Table;

  constructor(
    readonly name: string,
    private readonly text: string,
  ) {
    try {
      this.root = parse(text, { maxDepth: 16 });
    } catch (error) {
      if (!(error instanceof TomlError)) throw error;
      const problem = error.message.split("\n")[0]!.replace(/^Invalid TOML document: /, "");
      throw configError(
        name,
        error.line,
        `not valid TOML (${problem})`,
        syntaxFix(text.split("\n")[error.line - 1] ?? ""),
      );
    }
  }

  get isBlank(): boolean {
    return this.text === "";
  }

  error(path: string[], problem: string, fix: string): ImsgcError {
    return configError(this.name, this.lineOf(path), problem, fix);
  }

  /** The parser keeps no positions. The key's line is the last that mentions it with no such key before it. */
  private lineOf(path: string[]): number | undefined {
    const lines = this.text.split("\n");
    const candidates = [...lines.keys()].filter(
      (i) => lines[i]!.includes(path.at(-1) ?? "") && /^[^#]*[=[]/.test(lines[i]!),
    );
    let [low, high] = [0, candidates.length - 1];
    while (low < high) {
      const middle = Math.ceil((low + high) / 2);
      if (lacks(`${lines.slice(0, candidates[middle]).join("\n")}\n`, path)) low = middle;
      else high = middle - 1;
    }
    return candidates.length ? candidates[low]! + 1 : undefined;
  }
}

function lacks(text: string, path: string[]): boolean {
  try {
    return valueAt(parse(text), path) === undefined;
  } catch {
    return false;
  }
}

function syntaxFix(line: string): string {
  if (/[“”‘’]/.test(line)) return 'Replace the curly quotes on that line with straight ones (").';
  if (/[^\S \t\r]|\p{Cf}/u.test(line))
    return "That line has a no-break space or an invisible character; type it again.";
  if (/\r./.test(line)) return "Save the file with Unix or Windows line endings.";
  if (line.includes("\\")) return "Put text with backslashes in single quotes, like '\\d+'.";
  return "Correct that line. Text needs quotes, and a key or table can appear only once.";
}

/** The known key that was most likely meant: the same name in another table, or the nearest spelling. */
export function likelyKey(typed: string, known: string[]): string | undefined {
  const last = (key: string): string => key.split(".").at(-1)!;
  const wanted = typed.toLowerCase().slice(0, 60);
  const scored = known.map((key) => ({
    key,
    distance: Math.min(editDistance(wanted, key), 0.5 + editDistance(last(wanted), last(key))),
  }));
  const best = scored.sort((a, b) => a.distance - b.distance)[0];
  return best && best.distance <= Math.max(2.5, last(wanted).length / 2.5) ? best.key : undefined;
}
