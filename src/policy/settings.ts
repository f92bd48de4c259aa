/** What the owner's file says besides policy. Settings do not narrow, so a project's file may hold none. */

import { z } from "zod";
import { chatKey, directKey, isRegion, parseAddress, type Region, regionOf } from "../addresses";
import { ROUTE_NAMES } from "../messages/route";
import { strings } from "./access-fields";
import { BadValue } from "./field";
import { parsePerson } from "./selectors";

function setting<Raw>(schema: z.ZodType<Raw>, example: string) {
  return { schema, example };
}

export const SETTINGS = {
  "owner.handles": setting(strings, '["+12025550100", "you@example.com"]'),
  "owner.region": setting(z.string(), '"US"'),
  "owner.chat": setting(z.string(), '"+12025550100"'),
  "audit.retention_days": setting(z.int().min(1), "365"),
  "notify.min_seconds": setting(z.number().min(0), "60"),
  "backend.read": setting(z.enum(["auto", "messages", "bluebubbles"]), '"auto", "messages" or "bluebubbles"'),
  "backend.send": setting(z.array(z.enum(ROUTE_NAMES)), '["applescript", "shortcut", "accessibility", "bluebubbles"]'),
  "bluebubbles.url": setting(z.url({ protocol: /^https?$/ }), '"http://127.0.0.1:1234"'),
  "bluebubbles.allow_plain_http": setting(z.boolean(), "true or false"),
};

export type SettingKey = keyof typeof SETTINGS;
export type RawSettings = { [Key in SettingKey]?: z.infer<(typeof SETTINGS)[Key]["schema"]> };

export interface Settings {
  raw: RawSettings;
  region?: Region;
  /** Never guessed from chat.db. */
  ownerHandles: string[];
  /** The key of the chat that notices and prompts go to, when pinned. */
  ownerChat?: string;
}

export const NO_SETTINGS: Settings = { raw: {}, ownerHandles: [] };

/** `at` reports a bad value with its key's line. `commanders` is that list as the same file wrote it. */
export function resolveSettings(
  raw: RawSettings,
  commanders: unknown,
  at: <T>(key: string, read: () => T) => T,
): Settings {
  const sole = Array.isArray(commanders) && commanders.length === 1 ? commanders.map(String) : [];
  const handles = raw["owner.handles"] ?? sole;
  const region = at("owner.region", () => {
    const code = raw["owner.region"]?.trim().toUpperCase();
    if (code === undefined) return handles.map((handle) => regionOf(parseAddress(handle) ?? "")).find(Boolean);
    if (isRegion(code)) return code;
    throw new BadValue("is not a country code", 'Use two letters, like "US", "GB" or "FR".');
  });
  const ownerHandles = at(raw["owner.handles"] ? "owner.handles" : "remote.commanders", () =>
    handles.map((handle) => parsePerson(handle, region).address).filter((address) => address !== "me"),
  );
  const ownerChat = at("owner.chat", () => {
    const text = raw["owner.chat"];
    if (text === undefined) return undefined;
    const key = chatKey(text, region) ?? directKey(parseAddress(text, region) ?? "");
    if (ownerHandles.some((handle) => directKey(handle) === key)) return key;
    throw new BadValue(
      "is not a direct chat with one of the owner's handles",
      "Give one of `handles`, or that chat's GUID.",
    );
  });
  at("bluebubbles.url", () => checkServerUrl(raw));
  at("backend.read", () => {
    if (raw["backend.read"] === "bluebubbles" && !raw["bluebubbles.url"])
      throw new BadValue("names BlueBubbles, but no server is set", "Add `url` under [bluebubbles].");
  });
  return { raw, region, ownerHandles, ownerChat };
}

function checkServerUrl(raw: RawSettings): void {
  if (!raw["bluebubbles.url"]) return;
  const { href, origin, protocol, hostname } = new URL(raw["bluebubbles.url"]);
  if (!/^\/(api\/v1\/?)?$/.test(href.slice(origin.length))) {
    throw new BadValue(
      "must be only a scheme, a host and a port",
      "Remove the rest. The password goes in ~/.imessage-connector/bluebubbles.password.",
    );
  }
  const onThisMachine = /^(localhost|127(\.\d+){3}|\[::1\])$/.test(hostname);
  if (protocol === "https:" || onThisMachine || raw["bluebubbles.allow_plain_http"]) return;
  throw new BadValue(
    "would send the password and every message unencrypted to another machine",
    "Use https or an SSH tunnel. On a network that encrypts by itself, such as a VPN, set `allow_plain_http = true`.",
  );
}
