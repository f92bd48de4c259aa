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

/** Reading and editing, for one kind of file. Each throws a SyntaxError on text that it cannot handle. */
export interface Format {
  empty: string;
  parse(text: string): unknown;
  /** An index of -1 appends. */
  set(text: string, path: KeyPath, value: unknown): string;
  remove(text: string, path: KeyPath): string;
}

function treeOf(text: string): Node {
  const errors: ParseError[] = [];
  const root = parseTree(text, errors, { allowTrailingComma: true });
  const [first] = errors;
  if (first) throw new SyntaxError(`line ${text.slice(0, first.offset).split("\n").length} is not valid JSON`);
  if (root?.type !== "object") throw new SyntaxError("it does not hold a JSON object");
  return root;
}

const endOf = (node: Node): number => node.offset + node.length;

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
  const at = last ? endOf(last) : parent.offset + 1;
  const added = last ? `,${indented}` : indented + (parent.length === 2 ? lineAt(above.length) : "");
  return text.slice(0, at) + added + text.slice(at);
}

/** A container that is left empty goes too. */
function remove(text: string, path: KeyPath): string {
  const value = findNodeAtLocation(treeOf(text), path)!;
  const node = value.parent!.type === "property" ? value.parent! : value;
  const parent = node.parent!;
  const siblings = parent.children!;
  if (siblings.length === 1 && path.length > 1) return remove(text, path.slice(0, -1));
  const previous = siblings[siblings.indexOf(node) - 1];
  const comma = commaAfter(text, previous ?? node);
  const opening = previous ? comma! : parent.offset;
  // The space before it goes too, unless that would join what follows to a comment.
  const from = text.slice(opening + 1, node.offset).trim() ? node.offset : opening + 1;
  const cut = (whole: string, start: number, end: number): string => whole.slice(0, start) + whole.slice(end);
  if (previous) return cut(cut(text, from, endOf(node)), comma!, comma! + 1);
  const rest = cut(comma === undefined ? text : cut(text, comma, comma + 1), from, endOf(node));
  return rest.replace(/^\{\s+\}/, "{}");
}

function commaAfter(text: string, node: Node): number | undefined {
  const scanner = createScanner(text, true);
  scanner.setPosition(endOf(node));
  scanner.scan();
  return text[scanner.getTokenOffset()] === "," ? scanner.getTokenOffset() : undefined;
}

export const json: Format = { empty: "{}\n", parse: (text) => getNodeValue(treeOf(text)), set, remove };
