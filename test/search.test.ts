import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { attributedBody } from "../src/demo/archives";
import { decodeAttributedBody, TextLocator } from "../src/messages/typedstream";
import { fold } from "../src/search/fold";
import { DAY, eventually, MAYA, OPEN_RULES, TestMac, TOM, textsOf } from "./support";

test("search ignores case and accents, and finds substrings in any script", async () => {
  await using mac = new TestMac(OPEN_RULES);
  const chat = mac.messages.direct(MAYA);
  const cases = {
    "Invoice approved": ["invoice", "VOIC", "approved invoice", '"invoice approved"', "“invoice  approved”"],
    "Crème brûlée": ["creme brulee", "bru\u0302le"],
    "it’s on Hauptstraße": ["it's", "strasse"],
    明日は東京へ行きます: ["東京", "京"],
    "Привет, МИР": ["мир"],
    "ship it 👍🏽 ❤️": ["👍", "❤"],
    "100% of a_b": ["100%", "a_b"],
    "line one\nline two": ['"one line"'],
    "한국어 ＡＢＣ": ["한국", "abc"],
  };
  for (const text of Object.keys(cases)) mac.messages.write(chat, text, { from: MAYA });
  const agent = await mac.startAgent("api");
  const search = async (query) => textsOf(await agent.call("imessage_search", { query }));
  for (const [text, queries] of Object.entries(cases))
    for (const query of queries) expect([query, await search(query)]).toEqual([query, [text]]);
  for (const query of ['"approved invoice"', "invoice brulee", "NSString", "kIMMessage", "하"])
    expect(await search(query)).toEqual([]);
});

test("search filters by chat, sender and date, and orders by date however rows were written", async () => {
  await using mac = new TestMac(OPEN_RULES);
  const app = mac.messages;
  mac.addContact("Tom Okafor", [TOM]);
  const room = app.group("Ship Room", [MAYA, TOM]);
  app.write(room, "plan new", { from: TOM });
  app.write(room, "plan mine", { at: Date.now() - DAY });
  app.write(app.direct(MAYA), "plan old", {
    from: MAYA,
    at: Date.parse("2020-05-01"),
    files: [{ name: "Budget.pdf" }],
  });
  const agent = await mac.startAgent("api");
  const search = async (args) => textsOf(await agent.call("imessage_search", { query: "plan", ...args }));
  expect(await search({})).toEqual(["plan new", "plan mine", "plan old"]);
  expect(await search({ chat: "Ship Room", from: "me" })).toEqual(["plan mine"]);
  expect(await search({ from: "tom" })).toEqual(["plan new"]);
  expect(await search({ after: "2020-01-01", before: "2021-01-01" })).toEqual(["plan old"]);
  expect(await search({ query: "budget" })).toEqual(["plan old"]);
});

test("search follows edits, unsends, deletions, late joins and a rebuilt database", async () => {
  await using mac = new TestMac(OPEN_RULES);
  const app = mac.messages;
  const chat = app.direct(MAYA);
  const say = (text, options) => app.write(chat, text, { from: MAYA, ...options });
  const ancient = say("ancient apple");
  app.db.transaction(() => {
    for (let n = 0; n < 2500; n++) say(`filler ${n}`, { at: Date.now() - 30 * DAY });
  })();
  const [edited, unsent, deleted, late] = [
    say("apple one"),
    say("apple two"),
    say("apple three"),
    say("apple late", { joined: false }),
  ];
  const agent = await mac.startAgent("api");
  const search = async (query) => textsOf(await agent.call("imessage_search", { query }));
  expect(await search("apple")).toHaveLength(4);
  app.edit(edited, "mango one");
  app.edit(ancient, "ancient peach");
  app.unsend(unsent);
  app.delete(deleted);
  app.join(late, chat);
  expect([await search("apple"), await search("mango")]).toEqual([["apple late"], ["mango one"]]);
  await eventually(async () => (await search("peach")).length === 1);
  app.rebuild();
  expect([await search("apple"), await search("peach"), await search('"filler 1234"')]).toEqual([
    ["apple late"],
    ["ancient peach"],
    ["filler 1234"],
  ]);
});

test("search finds exactly what a plain scan finds", async () => {
  await using mac = new TestMac(OPEN_RULES);
  const chat = mac.messages.direct(MAYA);
  const word = fc.string({ unit: fc.constantFrom(..."abcABé東京🙂-z"), minLength: 1, maxLength: 4 });
  const texts = (await fc.sample(fc.array(word, { minLength: 1, maxLength: 5 }), { numRuns: 700, seed: 1 })).map(
    (words) => words.join(" "),
  );
  mac.messages.db.transaction(() => {
    for (const text of texts) mac.messages.write(chat, text, { from: MAYA });
  })();
  const agent = await mac.startAgent("api");
  const property = fc.asyncProperty(fc.array(word, { minLength: 1, maxLength: 2 }), async (terms) => {
    const expected = texts.filter((text) => terms.every((term) => fold(text).includes(fold(term))));
    expect(textsOf(await agent.call("imessage_search", { query: terms.join(" "), limit: 60 }))).toEqual(
      expected.reverse().slice(0, 60),
    );
  });
  await fc.assert(property, { seed: 2, numRuns: 150 });
});

test("any text survives the typedstream parser, and no damage makes it throw", async () => {
  const locator = new TextLocator();
  const spans = fc.array(fc.record({ text: fc.string({ unit: "grapheme", minLength: 1, size: "medium" }) }), {
    minLength: 1,
    maxLength: 80,
  });
  const property = fc.property(spans, fc.nat(), fc.nat(255), (parts, at, byte) => {
    const [body, text] = [attributedBody(parts), parts.map((part) => part.text).join("")];
    const decoded = decodeAttributedBody(body);
    expect([decoded.text, decoded.runs.length, decoded.damaged]).toEqual([text, parts.length, false]);
    expect(locator.locate(new Uint8Array(body)) && body.toString("utf8", locator.start, locator.end)).toBe(text);
    expect(decodeAttributedBody(body.subarray(0, at % body.length)).damaged).toBe(true);
    body[at % body.length] = byte;
    expect(decodeAttributedBody(body).text).toBeString();
  });
  await fc.assert(property, { seed: 3, numRuns: 400 });
});
