/** Who may command and answer from a phone. */
import { z } from "zod";
import { foldName } from "../search/fold";
import { allowList, permission, strings } from "./access-fields";
import { all, BadValue, type Field, field, listed, refuseUnless } from "./field";
import type { Person, Request } from "./request";
import { includesPerson, parsePerson } from "./selectors";

export const VERBS = ["status", "help", "why", "stop", "pause", "resume", "do"] as const;
export type Verb = (typeof VERBS)[number];

function people(
  key: string,
  who: (request: Request) => Person | undefined,
  reason: string,
): Field<{ text: string; address: string }[], string[]> {
  return field({
    key,
    schema: strings,
    example: '["+12025550100"]',
    fallback: ["me"],
    parse: (raw, { region }) => raw.map((text) => parsePerson(text, region)),
    meet: all,
    check(list, request) {
      const person = who(request);
      return person && refuseUnless(includesPerson(list, person), reason);
    },
    explain: listed,
  });
}

export const controlChats = {
  ...allowList("remote.chats", ({ capability }) => capability === "command", "This chat is not bound for control"),
  fallback: ["me"],
};

export const commanders = people(
  "remote.commanders",
  ({ command }) => command?.sender,
  "The sender is not a commander",
);

export const approvers = people("approval.approvers", ({ approver }) => approver, "The sender is not an approver");

export const requiredPrefixes = field({
  key: "remote.required_prefixes",
  schema: strings,
  example: '["!imsgc"]',
  fallback: ["!imsgc"],
  parse(raw) {
    const words = raw.map(foldName);
    if (words.every((word) => /^\S+$/.test(word))) return words;
    throw new BadValue("has an entry that is not one word", 'List each word by itself, like ["!imsgc", "please"].');
  },
  meet: all,
  check: (prefixes, { command }) =>
    refuseUnless(
      prefixes.every((prefix) => command?.words?.includes(prefix) ?? true),
      `A command must start with ${prefixes.join(" and ")}`,
    ),
  explain: listed,
});

export const verbs = field({
  key: "remote.verbs",
  schema: z.array(z.enum(VERBS)),
  example: JSON.stringify(VERBS),
  fallback: [...VERBS],
  parse: (raw) => raw,
  meet: all,
  check: (allowed, { command }) =>
    refuseUnless(!command?.verb || allowed.includes(command.verb as Verb), `The allowed verbs are: ${listed(allowed)}`),
  explain: listed,
});

export const remotePermissions = permission(
  "remote.permissions",
  (request) => request.remotePermission,
  "Permission prompts do not go to the phone",
);
