/** The .env of a BlueBubbles bridge. No error quotes it, since any line may be a secret. */
import { parseEnv } from "node:util";
import { parseAddress } from "../addresses";
import { invalidInput } from "../errors";
import type { Settings } from "../policy/settings";
import type { Imported } from "./import";
import type { ConfigEditor } from "./import-editor";

const THIS_MACHINE = /^(localhost|127(\.\d+){3}|\[::1\])$/;

function serverUrl(text: string, file: string): URL {
  const url = URL.parse(text);
  if (!url || !/^https?:$/.test(url.protocol)) {
    throw invalidInput(`BLUEBUBBLES_URL in ${file} is not a web address`, "Write it like http://127.0.0.1:1234.");
  }
  if (url.username || url.password || url.search || url.hash) {
    const fix = "Leave only the server's address there, and put its password in BLUEBUBBLES_API_KEY.";
    throw invalidInput(`BLUEBUBBLES_URL in ${file} holds a login or a query, which must not go in the config`, fix);
  }
  return url;
}

export function importBridgeEnv(text: string, file: string, config: ConfigEditor, settings: Settings): Imported {
  const { BLUEBUBBLES_URL: address, BLUEBUBBLES_API_KEY: password, BLUEBUBBLES_SELF_HANDLE: self } = parseEnv(text);
  if (!address) {
    const fix = "imsgc imports an icloud-mcp policy.json, or a BlueBubbles bridge's .env.";
    throw invalidInput(`${file} is not JSON, and does not set BLUEBUBBLES_URL`, fix);
  }
  const url = serverUrl(address, file);
  const notes: string[] = [];
  if (self) {
    const handle = parseAddress(self, settings.region);
    if (!handle || !/^\+|@/.test(handle)) {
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
  config.set(["bluebubbles", "url"], url.href.replace(/\/+$/, ""));
  if (!password)
    notes.push("The file has no password. Put this server's in ~/.imessage-connector/bluebubbles.password.");
  if (url.protocol === "http:" && !THIS_MACHINE.test(url.hostname) && !config.get("bluebubbles", "allow_plain_http")) {
    notes.push(
      `${url.origin} is plain HTTP beyond this machine, where others could read the password and the messages. ` +
        "imsgc refuses it until you use https, or set `allow_plain_http = true` under [bluebubbles] by hand.",
    );
  }
  return { notes, password: password || undefined, next: "Check the connection with `imsgc doctor`." };
}
