/** The .env of a BlueBubbles bridge. No error quotes it, since any line may be a secret. */
import { parseEnv } from "node:util";
import { isPersonal, parseAddress } from "../addresses";
import { invalidInput } from "../errors";
import { BadValue } from "../policy/field";
import { resolveSettings, type Settings } from "../policy/settings";
import type { TomlEditor } from "../policy/toml-editor";
import type { Imported } from "./import";

const SET_BY_HAND = "That line goes under [bluebubbles] in ~/.imessage-connector/config.toml, and only you add it.";
const PASSWORD_LINE = /^[ \t]*(?:export[ \t]+)?BLUEBUBBLES_API_KEY[ \t]*[=:](.*)/gm;
/** The values that a shell and the dotenv libraries all read alike, each with any comment after it. */
const UNAMBIGUOUS = /^\s*(?:'[^']*'\s*|"[^"$\\]*"\s*|[^\s#$\\'"`“‘][^#$\\]*)?(?:(?<=\s)#.*)?$/;

/** Judged as the config would judge it, because a URL that it refuses would turn everything off. */
function serverUrl(text: string, file: string, { raw }: Settings): string {
  const url = URL.parse(text);
  if (!url || !/^https?:$/.test(url.protocol)) {
    throw invalidInput(`BLUEBUBBLES_URL in ${file} is not a web address`, "Write it like http://127.0.0.1:1234.");
  }
  try {
    const allowed = raw["bluebubbles.allow_plain_http"];
    resolveSettings({ "bluebubbles.url": url.href, "bluebubbles.allow_plain_http": allowed }, undefined, (_, read) =>
      read(),
    );
  } catch (error) {
    if (!(error instanceof BadValue)) throw error;
    const where = error.fix.includes("allow_plain_http") ? ` ${SET_BY_HAND}` : "";
    throw invalidInput(`BLUEBUBBLES_URL in ${file} ${error.message}`, `${error.fix}${where} Then import again.`);
  }
  return url.origin;
}

export function importBridgeEnv(text: string, file: string, config: TomlEditor, settings: Settings): Imported {
  const { BLUEBUBBLES_URL: address, BLUEBUBBLES_API_KEY: password, BLUEBUBBLES_SELF_HANDLE: self } = parseEnv(text);
  if (!address) {
    const fix = "imsgc imports an icloud-mcp policy.json, or a BlueBubbles bridge's .env.";
    throw invalidInput(`${file} is not JSON, and does not set BLUEBUBBLES_URL`, fix);
  }
  const url = serverUrl(address, file, settings);
  if (![...text.matchAll(PASSWORD_LINE)].every(([, written]) => UNAMBIGUOUS.test(written!))) {
    const message = `BLUEBUBBLES_API_KEY in ${file} has a #, $, backslash or quote that programs read differently`;
    throw invalidInput(message, "Write the password itself between straight single quotes.");
  }
  const notes = config.text
    ? []
    : ["With this file imsgc is on: agents may read and write your own chat, and no other."];
  if (self) {
    const handle = parseAddress(self, settings.region);
    if (!handle || !isPersonal(handle)) {
      const message = `BLUEBUBBLES_SELF_HANDLE in ${file} is not an email, or a phone number with its country code`;
      throw invalidInput(message, "Write it like +12025550100.");
    }
    // With no `handles`, the only commander is the owner, and must stay one.
    const handles = (config.get("owner", "handles") ?? settings.ownerHandles) as string[];
    if (!settings.ownerHandles.includes(handle)) {
      config.set(["owner", "handles"], [...handles, handle]);
      notes.push(`${handle} counts as you: it gets notices, and can give commands and approve drafts.`);
    }
  } else if (settings.ownerHandles.length === 0) {
    notes.push("The file names no owner. Add your own number to `handles` under [owner].");
  }
  config.set(["bluebubbles", "url"], url);
  if (!password)
    notes.push("The file has no password. Put this server's in ~/.imessage-connector/bluebubbles.password.");
  return {
    notes,
    server: { url, password: password?.trim() || undefined },
    next: "Check the connection with `imsgc doctor`.",
  };
}
