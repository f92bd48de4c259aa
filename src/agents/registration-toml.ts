/** Edits one `[a.b]` table of another program's TOML by its lines. The caller checks the result by parsing it. */
import { parse, stringify, TomlError } from "smol-toml";
import type { Format, KeyPath } from "./registration-json";

/** A table's header and its keys, up to the comments and blank lines that lead to the next table. */
function tablePattern(path: KeyPath, subtables: boolean): RegExp {
  const name = path.map((key) => `["']?${key}["']?`).join("\\.");
  const header = `(?:^\\r?\\n)?^[ \\t]*\\[${name}${subtables ? "(?:\\.[^\\]\\n]+)?" : ""}\\][^\\n]*\\n?`;
  return new RegExp(`${header}(?:(?:[ \\t]*(?:#[^\\n]*|\\r)?\\n)*[ \\t]*[^\\s#[][^\\n]*\\n?)*`, "gm");
}

export const toml: Format = {
  empty: "",
  parse(text) {
    try {
      return parse(text, { integersAsBigInt: "asNeeded" });
    } catch (error) {
      throw error instanceof TomlError ? new SyntaxError(`line ${error.line} is not valid TOML`) : error;
    }
  },
  set(text, path, value) {
    if (typeof value === "string") {
      const line = new RegExp(`^([ \\t]*${path.at(-1)}[ \\t]*=[ \\t]*)("(?:[^"\\\\]|\\\\.)*"|'[^']*')`, "m");
      return text.replace(tablePattern(path.slice(0, -1), false), (table) =>
        table.replace(line, (_, key) => key + JSON.stringify(value)),
      );
    }
    const gap = text === "" ? "" : text.endsWith("\n") ? "\n" : "\n\n";
    const table = `${gap}[${path.join(".")}]\n${stringify(value).trimEnd()}\n`;
    return text + (text.includes("\r\n") ? table.replaceAll("\n", "\r\n") : table);
  },
  remove: (text, path) => text.replace(tablePattern(path, true), ""),
};
