import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { stringify } from "smol-toml";
import { parseLayer } from "../src/policy/layer";
import { decide, FIELDS, meet, permits } from "../src/policy/policy";
import { contains, endAfter, parseWindow } from "../src/policy/quiet-hours";
import { TomlDocument } from "../src/policy/toml-document";
import { HOUR, MAYA, MINUTE, OWNER } from "./support";

const RUNS = { seed: 20270104, numRuns: 400 };
const one = fc.constantFrom;
const some = (...items) => fc.subarray(items);
/** Most keys are absent, as in a real file, so that many requests get through. */
const sparse = (model) =>
  fc.record(
    Object.fromEntries(
      Object.entries(model).map(([key, value]) => [
        key,
        fc.oneof({ weight: 3, arbitrary: fc.constant(undefined) }, value),
      ]),
    ),
  );

const exact = ["*", "me", "Ship Room", "ship  ROOM", MAYA, "(202) 555-0142", `iMessage;-;${MAYA}`, "any;+;chat1"];
const broad = [...exact.slice(1), "Ship*", "*room", "+1 202*"];
const ZONES = ["UTC", "Europe/Paris", "America/New_York", "Asia/Kathmandu", "Australia/Lord_Howe"];
const { table } = fc.letrec((tie) => ({
  table: sparse({
    mode: one("off", "read", "notify", "interactive", "full", "full"),
    ui_automation: fc.boolean(),
    transport: one("stdio", "stdio", "http"),
    tools: some("imessage_send", "imessage_history"),
    chats: sparse({
      allow: some(...exact),
      read: some(...exact),
      deny: fc.subarray(broad, { maxLength: 2 }),
      sms: fc.boolean(),
    }),
    content: sparse({
      max_length: fc.nat(12),
      marker: one("🤖 ", "[bot] "),
      require_marker: fc.boolean(),
      deny_patterns: some("(?i)secret", "^x+$"),
      file_roots: some("/a", "/a/b", "/ab"),
    }),
    rate: sparse({ per_chat_per_minute: fc.nat(3), global_per_hour: fc.nat(4) }),
    schedule: sparse({ timezone: one(...ZONES), quiet_hours: some("22:00-08:00", "01:30-02:30") }),
    approval: sparse({ mode: one("never", "first_time", "always"), approvers: some("me", MAYA) }),
    remote: sparse({
      commanders: some("me", "202 555 0142"),
      required_prefixes: some("!imsgc", "Please"),
      chats: some(...exact),
      verbs: some("do", "status"),
      permissions: fc.boolean(),
    }),
    mail: sparse({ folders: some("*", "iCloud/INBOX"), allow_bodies: fc.boolean() }),
    chat: fc.dictionary(one(...broad), tie("table"), { maxKeys: 2 }),
    client: fc.dictionary(one("default", "codex"), tie("table"), { maxKeys: 1 }),
  }),
}));

function shallow({ chat, client, ...rules }, depth = 3) {
  const inner = (sections) =>
    sections && Object.fromEntries(Object.entries(sections).map(([name, rest]) => [name, shallow(rest, depth - 1)]));
  return depth ? { ...rules, chat: inner(chat), client: inner(client) } : rules;
}

const OPTIONS = { owner: false, maxCost: 1e6, home: "/home", folder: "/", timezone: "UTC", region: "US" };
const anyLayer = fc
  .tuple(one("a", "b", "c"), table)
  .map(([name, rules]) => parseLayer(new TomlDocument(name, stringify(shallow(rules))), OPTIONS).policy);

const chat = (key, facts) => ({ key, isOwner: false, related: [], names: [], pinnedAs: [], onceMatched: [], ...facts });
const person = one({ address: OWNER, isOwner: true }, { address: MAYA, isOwner: false });
const anyRequest = fc.integer({ min: Date.parse("2027-03-01"), max: Date.parse("2027-04-10") }).chain((now) => {
  const times = some(now - 2 * HOUR, now - 10 * MINUTE, now - 30_000, now - 1000);
  const outgoing = sparse({
    sms: fc.boolean(),
    text: one("hi", "a longer text", "SE\u200bCRET", "xx"),
    markers: some("🤖 ", "[bot] "),
    files: some({ path: "/a/b/c", name: "c" }, { path: "/ab/secret", name: "secret" }),
    recent: fc.record({ chat: times, all: times }),
    commandAt: fc.constant(now - MINUTE),
    unapproved: fc.record({ firstTime: fc.boolean() }),
  });
  const always = fc.record({
    capability: one("read", "mail", "notify", "send", "ask", "command", "new_chat"),
    chat: one(
      chat(`-;${OWNER}`, { isOwner: true, related: [OWNER] }),
      chat(`-;${MAYA}`, { related: [MAYA], names: ["maya chen"] }),
      chat("-;maya@example.com", { related: [MAYA, "maya@example.com"] }),
      chat("+;chat1", { names: ["ship room"], pinnedAs: ["ship room"] }),
      chat("+;chat2", { names: ["ship room"] }),
      chat("+;chat3", { names: ["renamed"], onceMatched: ["ship*"] }),
    ),
    caller: fc.record({
      client: one("default", "codex"),
      transport: one("stdio"),
      tool: one("imessage_send", "imessage_history"),
    }),
    outgoing,
  });
  const sometimes = sparse({
    command: fc.record({ sender: person, words: some("!imsgc", "please"), verb: one("do", "status") }),
    approver: person,
    mail: fc.record({ folder: one(["iCloud/INBOX"], ["Work/Sent"]), body: fc.boolean() }),
    uiAutomation: fc.boolean(),
    remotePermission: fc.boolean(),
  });
  return fc.tuple(always, sometimes).map(([a, b]) => ({ now, ...a, ...b }));
});

const shape = ({ clauses, sections }) => [
  [...clauses].map(([key, list]) => [key, list.map(({ id }) => id)]),
  sections.map(({ id }) => id),
];
const REQUESTS = await fc.sample(anyRequest, { seed: RUNS.seed, numRuns: 150 });
const LAYERS = await fc.sample(anyLayer, { seed: RUNS.seed, numRuns: 300 });
const layer = one(...LAYERS);

function lawsFor(fields) {
  const both = (a, b) => meet(a, b, fields);
  const same = (a, b) => Bun.deepEquals(shape(a), shape(b));
  return {
    commutative: fc.property(layer, layer, (a, b) => same(both(a, b), both(b, a))),
    associative: fc.property(layer, layer, layer, (a, b, c) => same(both(both(a, b), c), both(a, both(b, c)))),
    idempotent: fc.property(layer, (a) => same(both(a, a), a)),
    "exactly what both layers permit": fc.property(layer, layer, (a, b) => {
      const met = both(a, b);
      return REQUESTS.every((request) => permits(met, request) === (permits(a, request) && permits(b, request)));
    }),
  };
}

test.each(Object.keys(lawsFor(FIELDS)))("the meet is %s", async (law) => {
  await fc.assert(lawsFor(FIELDS)[law], RUNS);
});

test("the generated cases reach every rule, and often pass", () => {
  const decisions = LAYERS.flatMap((policy) => REQUESTS.map((request) => decide(policy, request)));
  expect(new Set(decisions.map(({ rule }) => rule))).toEqual(new Set([undefined, ...FIELDS.map(({ key }) => key)]));
  expect(decisions.filter(({ allowed }) => allowed).length / decisions.length).toBeGreaterThan(0.25);
});

test("the laws fail when a meet is broken on purpose", async () => {
  const laterLayerWins = (a, b) => (b.length ? b : a);
  const laws = lawsFor(FIELDS.map((field) => (field.key === "mode" ? { ...field, meet: laterLayerWins } : field)));
  for (const law of ["commutative", "exactly what both layers permit"])
    await expect(fc.assert(laws[law], { ...RUNS, endOnFailure: true })).rejects.toThrow("Property failed");
});

test("quiet hours end at the first minute outside them, across midnight and clock changes", async () => {
  const changes = [
    "2027-03-14T07:00Z",
    "2027-03-28T01:00Z",
    "2027-10-31T01:00Z",
    "2027-11-07T06:00Z",
    "2027-04-03T15:00Z",
  ].map(Date.parse);
  const windows = one("22:00-08:00", "22:00-02:30", "01:00-01:45", "00:00-23:59", "02:15-03:15");
  const property = fc.property(
    windows,
    one(...ZONES),
    one(...changes),
    fc.integer({ min: -4 * HOUR, max: 2 * HOUR }),
    (text, zone, change, offset) => {
      const [window, at] = [parseWindow(text, zone), change + offset];
      fc.pre(contains(window, at));
      let expected = at - (at % MINUTE);
      while (contains(window, expected)) expected += MINUTE;
      expect(endAfter(window, at)).toBe(expected);
    },
  );
  await fc.assert(property, RUNS);
});
