import * as access from "./access-fields";
import { all, type Clause, type Field } from "./field";
import * as remote from "./remote-fields";
import type { Decision, Refusal, Request } from "./request";
import { matchesBroadly, type Selector } from "./selectors";
import * as sending from "./sending-fields";

/** In the order they are checked: what can never pass comes before what only has to wait. */
export const FIELDS: readonly Field[] = [
  access.transport,
  access.mode,
  access.tools,
  access.chatsDeny,
  access.chatsAllow,
  access.chatsRead,
  access.sms,
  access.uiAutomation,
  access.mailFolders,
  access.mailBodies,
  remote.controlChats,
  remote.commanders,
  remote.requiredPrefixes,
  remote.verbs,
  remote.remotePermissions,
  remote.approvers,
  sending.maxLength,
  sending.requireMarker,
  sending.marker,
  sending.fileRoots,
  sending.denyPatterns,
  sending.quietHours,
  sending.perChatPerMinute,
  sending.globalPerHour,
  sending.approvalMode,
];

export type Condition = { chat: Selector } | { client: string };

/** A `[chat."…"]` or `[client.…]` section: more rules for the requests that it matches. */
export interface Section {
  id: string;
  when: Condition;
  policy: Policy;
}

export interface Policy {
  clauses: ReadonlyMap<string, Clause[]>;
  sections: Section[];
}

/** Has no opinion on anything. */
export const OPEN: Policy = { clauses: new Map(), sections: [] };

/** The policy that permits exactly what both permit. */
export function meet(a: Policy, b: Policy, fields: readonly Field[] = FIELDS): Policy {
  const clauses = new Map<string, Clause[]>();
  for (const field of fields) {
    const met = field.meet(a.clauses.get(field.key) ?? [], b.clauses.get(field.key) ?? []);
    if (met.length) clauses.set(field.key, met);
  }
  return { clauses, sections: all(a.sections, b.sections) };
}

/** The policy itself, and every section in it that the request matches. */
function governing(policy: Policy, request: Pick<Request, "chat" | "caller">, found: Policy[] = []): Policy[] {
  found.push(policy);
  for (const { when, policy: inner } of policy.sections) {
    const matches =
      "chat" in when ? request.chat && matchesBroadly(when.chat, request.chat) : when.client === request.caller?.client;
    if (matches) governing(inner, request, found);
  }
  return found;
}

function firstRefusal(policies: Policy[], request: Request): Refusal | undefined {
  for (const field of FIELDS) {
    for (const policy of policies) {
      for (const { value, layer } of policy.clauses.get(field.key) ?? NONE) {
        const objection = field.check(value, request);
        if (objection) return { allowed: false, rule: field.key, layer, ...objection };
      }
    }
  }
  return undefined;
}

const NONE: Clause[] = [];
const MAX_WAITS = 8;

export function decide(policy: Policy, request: Request): Decision {
  const policies = governing(policy, request);
  const refusal = firstRefusal(policies, request);
  if (!refusal) return { allowed: true };
  // One wait can end inside another, as when two layers' quiet hours overlap.
  for (let wait = 0; refusal.retryAt !== undefined && wait < MAX_WAITS; wait++) {
    const outgoing = { ...request.outgoing, text: undefined };
    const later = firstRefusal(policies, { ...request, outgoing, now: refusal.retryAt })?.retryAt;
    if (later === undefined) break;
    refusal.retryAt = later;
  }
  return refusal;
}

export function permits(policy: Policy, request: Request): boolean {
  return firstRefusal(governing(policy, request), request) === undefined;
}

/** Each layer's value of one field for this chat and caller, for composing a message that will pass. */
export function valuesOf<Value>(
  policy: Policy,
  field: Field<Value, never> | Field<Value>,
  about: Pick<Request, "chat" | "caller">,
): Value[] {
  return governing(policy, about).flatMap(({ clauses }) =>
    (clauses.get(field.key) ?? NONE).map(({ value }) => value as Value),
  );
}

/** Every selector in the policy that works by name, split by whether it grants or restricts. */
export function namesIn(policy: Policy): { granting: string[]; restricting: Extract<Selector, { name: string }>[] } {
  const selectors = (...fields: Field<Selector[], string[]>[]): Selector[] =>
    fields.flatMap(({ key }) => (policy.clauses.get(key) ?? NONE).flatMap(({ value }) => value as Selector[]));
  const named = (list: Selector[]) => list.filter((selector) => "name" in selector);
  const inner = policy.sections.map((section) => namesIn(section.policy));
  const conditions = policy.sections.flatMap(({ when }) => ("chat" in when ? when.chat : []));
  return {
    granting: [
      ...named(selectors(access.chatsAllow, access.chatsRead, remote.controlChats)).map(({ name }) => name),
      ...inner.flatMap(({ granting }) => granting),
    ],
    restricting: [
      ...named([...selectors(access.chatsDeny), ...conditions]),
      ...inner.flatMap(({ restricting }) => restricting),
    ],
  };
}

export interface Explained {
  /** The sections that the rule sits in, such as `chat "Family*"`. */
  when?: string;
  key: string;
  value: string;
  layer: string;
}

export function explain(policy: Policy, when?: string): Explained[] {
  const own = FIELDS.flatMap((field) =>
    (policy.clauses.get(field.key) ?? NONE).map(({ value, layer }) => ({
      when,
      key: field.key,
      value: field.explain(value),
      layer,
    })),
  );
  const inner = policy.sections.flatMap((section) => {
    const label = "chat" in section.when ? `chat "${section.when.chat.text}"` : `client ${section.when.client}`;
    return explain(section.policy, when ? `${when}, ${label}` : label);
  });
  return [...own, ...inner];
}
