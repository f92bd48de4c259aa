/** What may be sent, how often and when. */
import { realpathSync } from "node:fs";
import { resolve } from "node:path";
import { z } from "zod";
import { expandHome, isWithin } from "../paths";
import { loosely } from "../search/fold";
import { HOUR, MINUTE } from "../time";
import { strings } from "./access-fields";
import { all, BadValue, type Field, field, listed, lowest, refuseUnless } from "./field";
import { COMMON_SECRETS, firstMatching, parsePattern } from "./patterns";
import { contains, endAfter, parseWindow } from "./quiet-hours";

const MAX_MARKER_LENGTH = 24;
const count = z.int().min(0);

export const maxLength = field({
  key: "content.max_length",
  schema: count,
  example: "2000",
  fallback: 4000,
  parse: (raw) => raw,
  meet: lowest(Number),
  check(limit, { outgoing }) {
    const length = [...(outgoing?.text ?? "")].length;
    return refuseUnless(length <= limit, `The text has ${length} characters, and the limit is ${limit}`, "Shorten it.");
  },
  explain: String,
});

export const requireMarker = field({
  key: "content.require_marker",
  schema: z.boolean(),
  example: "true or false",
  fallback: true,
  parse: (raw) => raw,
  meet: lowest((required: boolean) => -required),
  check: (required, { outgoing }) =>
    refuseUnless(!required || outgoing?.markers?.length !== 0, "The text needs the marker"),
  explain: String,
});

export const marker = field({
  key: "content.marker",
  schema: z.string(),
  example: '"🤖 "',
  fallback: "🤖 ",
  parse(text) {
    if (loosely(text) !== "" && text.length <= MAX_MARKER_LENGTH && !/\p{Cc}/u.test(text)) return text;
    throw new BadValue(
      `must be visible, on one line and at most ${MAX_MARKER_LENGTH} characters`,
      "To send without a marker, set `require_marker = false`.",
    );
  },
  // A marked text carries every layer's marker.
  meet: all,
  check: (text, { outgoing }) =>
    refuseUnless(!outgoing?.markers?.length || outgoing.markers.includes(text), "The text lacks this layer's marker"),
  explain: (text) => JSON.stringify(text),
});

export const fileRoots = field({
  key: "content.file_roots",
  schema: strings,
  example: '["~/Screenshots"]',
  fallback: [],
  parse(raw, { home, folder, frozen }) {
    if (raw.some((root) => root.trim() === "")) throw new BadValue("has an empty entry", "Remove it.");
    return frozen ? raw : raw.map((root) => realOrAsWritten(resolve(folder, expandHome(root, home))));
  },
  meet: all,
  check: (roots, { outgoing }) =>
    refuseUnless(
      (outgoing?.files ?? []).every(({ path }) => roots.some((root) => isWithin(path, root))),
      roots.length ? `Files may come only from ${listed(roots)}` : "No folder is allowed as a source of files",
      roots.length ? "Links are followed first. Send a file that really lies there." : undefined,
    ),
  explain: listed,
  freeze: (roots) => roots,
});

function realOrAsWritten(path: string): string {
  try {
    return realpathSync(path);
  } catch {
    return path;
  }
}

export const denyPatterns = field({
  key: "content.deny_patterns",
  schema: strings,
  example: '["sk-[A-Za-z0-9]{20,}"]',
  fallback: COMMON_SECRETS,
  parse: (raw, context) => raw.map((text) => parsePattern(text, context)),
  meet: all,
  check(patterns, { outgoing }) {
    const texts = [outgoing?.text, ...(outgoing?.files ?? []).map(({ name }) => name)];
    for (const [place, text] of texts.entries()) {
      const index = text ? firstMatching(patterns, text) : -1;
      // The pattern is not quoted, since it can be the very word that is forbidden.
      const reason = `${place ? "A file's name" : "The text"} matches deny pattern ${index + 1}`;
      if (index >= 0) return { reason, fix: "Leave out the secret or forbidden part. Do not disguise it." };
    }
    return undefined;
  },
  explain: ({ length }) => `${length} pattern${length === 1 ? "" : "s"}`,
});

const APPROVAL_MODES = ["always", "first_time", "never"] as const;

export const approvalMode = field({
  key: "approval.mode",
  schema: z.enum(APPROVAL_MODES),
  example: '"never", "first_time" or "always"',
  fallback: "first_time",
  parse: (raw) => raw,
  meet: lowest((value: (typeof APPROVAL_MODES)[number]) => APPROVAL_MODES.indexOf(value)),
  check(value, { chat, outgoing }) {
    if (!outgoing?.unapproved || chat?.isOwner) return undefined;
    const needed = value === "always" || (value === "first_time" && outgoing.unapproved.firstTime);
    return refuseUnless(
      !needed,
      "The owner must approve this message",
      "Sending it returns a token and waits for approval.",
    );
  },
  explain: String,
});

const LONGEST_NIGHT_MS = 12 * HOUR;

export const quietHours = field({
  key: "schedule.quiet_hours",
  schema: strings,
  example: '["22:00-08:00"]',
  parse: (raw, { timezone }) => raw.map((text) => parseWindow(text, timezone)),
  meet: all,
  check(windows, { now, outgoing }) {
    if (!outgoing) return undefined;
    const { commandAt = 0 } = outgoing;
    const awake = now - commandAt < LONGEST_NIGHT_MS && windows.some((window) => contains(window, commandAt));
    const quiet = awake ? undefined : windows.find((window) => contains(window, now));
    return (
      quiet && { reason: `It is quiet hours (${quiet.text} ${quiet.zone})`, fix: WAIT, retryAt: endAfter(quiet, now) }
    );
  },
  explain: (windows) => listed(windows.map(({ text, zone }) => `${text} ${zone}`)),
});

const WAIT = "Try again at `retryAt`, not before.";

function rate(
  key: string,
  fallback: number,
  scope: "chat" | "all",
  periodMs: number,
  unit: string,
): Field<number, number> {
  return field({
    key,
    schema: count,
    example: String(fallback),
    fallback,
    parse: (raw) => raw,
    meet: lowest(Number),
    check(limit, { now, outgoing }) {
      const times = outgoing?.recent?.[scope];
      if (!times) return undefined;
      const reason = `The limit of ${limit} ${unit} is reached`;
      if (limit === 0) return refuseUnless(false, reason);
      const retryAt = (times.at(-limit) ?? Number.NEGATIVE_INFINITY) + periodMs;
      return retryAt > now ? { reason, fix: WAIT, retryAt } : undefined;
    },
    explain: String,
  });
}

export const perChatPerMinute = rate("rate.per_chat_per_minute", 20, "chat", MINUTE, "a minute in one chat");
export const globalPerHour = rate("rate.global_per_hour", 300, "all", HOUR, "an hour");
