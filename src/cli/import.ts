import {
  existsSync,
  mkdirSync,
  readFileSync,
  realpathSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { passwordPath } from "../daemon/backend-settings";
import { codeOf, ImsgcError, invalidInput } from "../errors";
import { realSystem } from "../macos/system";
import { abbreviateHome, expandHome, pathsIn } from "../paths";
import { Layers } from "../policy/layers";
import { TomlDocument } from "../policy/toml-document";
import { decodeText, readTrusted } from "../policy/trusted-file";
import type { Handler } from "./command";
import { importBridgeEnv } from "./import-bluebubbles";
import { ConfigEditor, changedLines } from "./import-editor";
import { importIcloudPolicy } from "./import-icloud";
import { confirm, isTerminal, paint, print, safe, say } from "./terminal";

const MAX_BYTES = 256 << 10;

/** What an importer leaves to do, besides the changes that it made in the editor. */
export interface Imported {
  /** What the owner should know before agreeing. */
  notes: string[];
  password?: string;
  next: string;
}

function readSource(path: string): string {
  const refuse = (problem: string, fix: string): ImsgcError => invalidInput(`${path} ${problem}`, fix);
  const wanted = "Give the path of an icloud-mcp policy.json, or of a BlueBubbles bridge's .env.";
  try {
    const stat = statSync(path);
    if (!stat.isFile() || stat.size > MAX_BYTES) throw refuse("is not a file of at most 256 KB", wanted);
    const text = new TextDecoder("utf-8", { fatal: true }).decode(readFileSync(path));
    if (text.includes("\0")) throw new TypeError();
    return text;
  } catch (error) {
    if (error instanceof ImsgcError) throw error;
    if (error instanceof TypeError) throw refuse("is not UTF-8 text", "Save it as UTF-8.");
    throw refuse(codeOf(error) === "ENOENT" ? "does not exist" : `cannot be read (${codeOf(error)})`, wanted);
  }
}

/** Whole or not at all, and through a link, as a dotfiles repository makes. */
function replace(path: string, text: string): void {
  const target = existsSync(path) ? realpathSync(path) : path;
  rmSync(`${target}.new`, { force: true });
  writeFileSync(`${target}.new`, text, { mode: 0o600, flag: "wx", flush: true });
  renameSync(`${target}.new`, target);
}

export const importFile: Handler = async ({ words, flag }) => {
  const paths = pathsIn();
  const source = expandHome(words[0]!, paths.home);
  const text = readSource(source);
  const name = abbreviateHome(paths.config, paths.home);
  const readConfig = (): string | undefined =>
    existsSync(paths.config) ? decodeText(readTrusted(paths.config, name, [process.getuid!(), 0]), name) : undefined;
  const check = (toml: string) => new Layers(paths, realSystem).parseAsOwner(new TomlDocument(name, toml));

  const before = readConfig();
  const { settings } = check(before ?? "");
  const config = new ConfigEditor(before ?? "");
  const isJson = source.endsWith(".json") || text.trimStart().startsWith("{");
  const { notes, password, next } = isJson
    ? importIcloudPolicy(text, source, config, before === undefined)
    : importBridgeEnv(text, source, config, settings);
  check(config.text);

  const passwordFile = passwordPath(paths);
  const oldPassword = password && existsSync(passwordFile) ? readFileSync(passwordFile, "utf8").trim() : undefined;
  const changes = changedLines(before ?? "", config.text);
  if (changes.length) {
    const coloured = changes
      .map(safe)
      .map((line) => paint(line[0] === "+" ? "green" : line[0] === "-" ? "red" : "dim", line));
    print(`${before === undefined ? "New file" : "Changes to"} ${name}:\n\n${coloured.join("\n")}\n`);
  }
  if (password !== oldPassword) {
    const where = abbreviateHome(passwordFile, paths.home);
    notes.unshift(`The password ${oldPassword ? "replaces the one in" : "goes to"} ${where}, which only you can read.`);
  }
  if (existsSync(paths.sealed))
    notes.push("The policy is sealed, so this applies only after `imsgc seal` is run again.");
  for (const note of notes) print(safe(note));
  if (changes.length === 0 && password === oldPassword) return void print(`${name} already has all of this.\n${next}`);

  if (!flag("yes") && !(isTerminal(0) && isTerminal(1) && confirm("Apply this?"))) {
    say(`Nothing has changed.${isTerminal(0) && isTerminal(1) ? "" : " Add --yes to apply this."}`);
    return 1;
  }
  if (readConfig() !== before)
    throw invalidInput(`${name} was edited meanwhile, and is left as it is`, "Import again.");
  mkdirSync(paths.folder, { recursive: true, mode: 0o700 });
  if (password) replace(passwordFile, password);
  if (changes.length) replace(paths.config, config.text);
  return void print(`\nImported. ${next}`);
};
