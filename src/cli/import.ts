import { existsSync, readFileSync, statSync } from "node:fs";
import { codeOf, ImsgcError, invalidInput } from "../errors";
import { abbreviateHome, expandHome, pathsIn } from "../paths";
import { Layers } from "../policy/layers";
import { TomlDocument } from "../policy/toml-document";
import { changedLines, TomlEditor } from "../policy/toml-editor";
import { MAX_CONFIG_BYTES, readTrustedText } from "../policy/trusted-file";
import { checkReplaceable, replaceFile } from "../replace-file";
import type { Handler } from "./command";
import { importBridgeEnv } from "./import-bluebubbles";
import { importIcloudPolicy } from "./import-icloud";
import { systemFor } from "./system";
import { confirm, isTerminal, paint, print, safe, say } from "./terminal";

/** What an importer leaves to do, besides the changes that it made in the editor. */
export interface Imported {
  /** What the owner should know before agreeing. */
  notes: string[];
  server?: { url: string; password?: string };
  next: string;
}

function readSource(path: string): string {
  const refuse = (problem: string, fix: string): ImsgcError => invalidInput(`${path} ${problem}`, fix);
  const wanted = "Give the path of an icloud-mcp policy.json, or of a BlueBubbles bridge's .env.";
  try {
    const stat = statSync(path);
    if (!stat.isFile() || stat.size > MAX_CONFIG_BYTES) throw refuse("is not a file of at most 256 KB", wanted);
    const text = new TextDecoder("utf-8", { fatal: true }).decode(readFileSync(path));
    if (text.includes("\0")) throw new TypeError();
    return text;
  } catch (error) {
    if (error instanceof ImsgcError) throw error;
    if (error instanceof TypeError) throw refuse("is not UTF-8 text", "Save it as UTF-8.");
    throw refuse(codeOf(error) === "ENOENT" ? "does not exist" : `cannot be read (${codeOf(error)})`, wanted);
  }
}

/** The daemon sends the stored password to whichever server is in force, so the two may change only together. */
function checkPairing({ url, password }: NonNullable<Imported["server"]>, stored: string, layers: Layers): void {
  const current = layers.rulesFor().settings.raw["bluebubbles.url"];
  if (!current || new URL(current).origin === url || password === stored) return;
  if (!password && stored) {
    const fix = "Add BLUEBUBBLES_API_KEY to it, or remove ~/.imessage-connector/bluebubbles.password.";
    throw invalidInput("The file names a new server and no password, so that server would get the old one's", fix);
  }
  if (password && layers.hasSeal()) {
    const fix = "Run `imsgc unseal`, import, and seal again.";
    throw invalidInput("The seal names another server, which would get this one's password", fix);
  }
}

export const importFile: Handler = async ({ words, flag }) => {
  const paths = pathsIn();
  const source = expandHome(words[0]!, paths.home);
  const text = readSource(source);
  const name = abbreviateHome(paths.config, paths.home);
  const readConfig = (): string => (existsSync(paths.config) ? readTrustedText(paths.config, name) : "");
  const layers = new Layers(paths, await systemFor(paths));
  const check = (toml: string) => layers.parseAsOwner(new TomlDocument(name, toml));

  const before = readConfig();
  const { settings } = check(before);
  const config = new TomlEditor(before);
  const isJson = source.endsWith(".json") || text.trimStart().startsWith("{");
  const { notes, server, next } = isJson
    ? importIcloudPolicy(text, source, config)
    : importBridgeEnv(text, source, config, settings);
  if (Buffer.byteLength(config.text) > MAX_CONFIG_BYTES)
    throw invalidInput(`${name} would grow past 256 KB`, "Import fewer clients or folders.");
  check(config.text);

  const passwordFile = paths.password;
  const stored = server && existsSync(passwordFile) ? readFileSync(passwordFile, "utf8").trim() : "";
  if (server) checkPairing(server, stored, layers);
  const password = server?.password === stored ? undefined : server?.password;
  const changes = changedLines(before, config.text);
  if (changes.length) {
    const coloured = changes
      .map(safe)
      .map((line) => paint(line[0] === "+" ? "green" : line[0] === "-" ? "red" : "dim", line));
    print(`${before ? "Changes to" : "New file"} ${name}:\n\n${coloured.join("\n")}\n`);
  }
  if (password) {
    const where = abbreviateHome(passwordFile, paths.home);
    notes.unshift(`The password ${stored ? "replaces the one in" : "goes to"} ${where}, which only you can read.`);
  }
  if (changes.length && layers.hasSeal())
    notes.push("The policy is sealed, so these changes apply only after `imsgc seal` is run again.");
  if (notes.length) print(safe(notes.join("\n")));
  if (changes.length === 0 && !password) return void print(`${name} already has all of this.\n${next}`);

  const asks = isTerminal(0) && isTerminal(1);
  if (!flag("yes") && !(asks && confirm("Apply this?"))) {
    say(`Nothing has changed.${asks ? "" : " Add --yes to apply this."}`);
    return 1;
  }
  if (readConfig() !== before)
    throw invalidInput(`${name} was edited meanwhile, and is left as it is`, "Import again.");
  if (password) checkReplaceable(passwordFile);
  if (password && stored && changes.length) {
    checkReplaceable(paths.config);
    // A running daemon reads the config at once, and would give the new server the old password.
    replaceFile(passwordFile, "", 0o600);
  }
  if (changes.length) replaceFile(paths.config, config.text, 0o600);
  if (password) replaceFile(passwordFile, password, 0o600);
  return void print(`\nImported. ${next}`);
};
