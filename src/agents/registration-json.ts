/** Edits another program's JSON by splicing its text, so that every other byte stays, comments included. */
import {
  createScanner,
  findNodeAtLocation,
  getNodeValue,
  type Node,
  type ParseError,
  parseTree,
} from "jsonc-parser/lib/esm/main.js";

export type KeyPath = (string | number)[];

function treeOf(text: string): Node {
  const errors: ParseError[] = [];
  const root = parseTree(text, errors, { allowTrailingComma: true });
  const [first] = errors;
  if (first) throw new SyntaxError(`line ${text.slice(0, first.offset).split("\n").length} is not valid JSON`);
  if (root?.type !== "object") throw new SyntaxError("it does not hold a JSON object");
  return root;
}

const endOf = (node: Node): number => node.offset + node.length;

export function parseJson(text: string): unknown {
  try {
    // Claude Code's file runs to megabytes, and has no comments.
    if (text.trimStart().startsWith("{")) return JSON.parse(text);
  } catch {}
  return getNodeValue(treeOf(text));
}

/** With no value, removes. An index of -1 appends. Throws a SyntaxError on text that it cannot handle. */
export function editJson(text: string, path: KeyPath, value: unknown): string {
  return value === undefined ? remove(text, path) : set(text, path, value);
}

function set(text: string, path: KeyPath, value: unknown): string {
  const root = treeOf(text);
  const old = findNodeAtLocation(root, path);
  if (old) return text.slice(0, old.offset) + JSON.stringify(value) + text.slice(endOf(old));
  const [key, above] = [path.at(-1)!, path.slice(0, -1)];
  const parent = findNodeAtLocation(root, above);
  if (!parent) return set(text, above, typeof key === "number" ? [value] : { [key]: value });
  const wanted = typeof key === "number" ? "array" : "object";
  if (parent.type !== wanted) throw new SyntaxError(`\`${above.join(".")}\` is not an ${wanted}`);

  const step = /^[ \t]+(?=")/m.exec(text)?.[0] ?? "  ";
  const lineAt = (depth: number): string => (text.includes("\r\n") ? "\r\n" : "\n") + step.repeat(depth);
  const entry = `\n${wanted === "object" ? `${JSON.stringify(key)}: ` : ""}${JSON.stringify(value, null, step)}`;
  const indented = entry.replaceAll("\n", lineAt(path.length));
  const last = parent.children?.at(-1);
  if (!last) {
    const closing = parent.length === 2 ? lineAt(above.length) : "";
    return text.slice(0, parent.offset + 1) + indented + closing + text.slice(parent.offset + 1);
  }
  // A comment on the last entry's line stays with that entry.
  const [remark = "", comma] = /^[ \t]*(,?)[ \t]*\/\/[^\r\n]*/.exec(text.slice(endOf(last))) ?? [];
  const added = comma ? `${remark}${indented},` : `,${remark}${indented}`;
  return text.slice(0, endOf(last)) + added + text.slice(endOf(last) + remark.length);
}

/** A container goes too if that leaves nothing in it, not even a comment. */
function remove(text: string, path: KeyPath): string {
  const value = findNodeAtLocation(treeOf(text), path)!;
  const node = value.parent!.type === "property" ? value.parent! : value;
  const parent = node.parent!;
  const around = text.slice(parent.offset + 1, node.offset) + text.slice(endOf(node), endOf(parent) - 1);
  if (/^[\s,]*$/.test(around)) {
    if (path.length > 1) return remove(text, path.slice(0, -1));
    return `${text.slice(0, parent.offset)}{}${text.slice(endOf(parent))}`;
  }
  const previous = parent.children![parent.children!.indexOf(node) - 1];
  const comma = commaAfter(text, node) ?? (previous && commaAfter(text, previous));
  // The space before it goes too if its line ends there. Otherwise that could join what follows to a comment.
  const endsLine = /^,?[ \t]*\r?\n/.test(text.slice(endOf(node)));
  const above = text.slice(0, node.offset).trimEnd().length;
  const from = endsLine || above - 1 === comma ? above : node.offset;
  const cuts = [[from, endOf(node)], ...(comma === undefined ? [] : [[comma, comma + 1]])];
  return cuts.sort(([a], [b]) => b! - a!).reduce((rest, [start, end]) => rest.slice(0, start) + rest.slice(end), text);
}

function commaAfter(text: string, node: Node): number | undefined {
  const scanner = createScanner(text, true);
  scanner.setPosition(endOf(node));
  scanner.scan();
  return text[scanner.getTokenOffset()] === "," ? scanner.getTokenOffset() : undefined;
}
