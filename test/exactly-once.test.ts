import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { SELF_CHAT_SHAPES } from "../src/demo/simulation";
import { HOUR, OPEN_RULES, OWNER, STRANGER, TestMac } from "./support";

const NAMES = ["api", "web", "infra"];
const EVENTS = [
  "command",
  "command",
  "command",
  "late join",
  "stranger",
  "forgery",
  "sms",
  "back-fill",
  "duplicate",
  "receive",
  "rebuild",
  "kill",
];
const anyEvent = fc.record({
  event: fc.constantFrom(...EVENTS),
  name: fc.constantFrom(...NAMES),
  shape: fc.constantFrom(...SELF_CHAT_SHAPES),
});

test("every valid command is delivered once, to one agent, and nothing else is", async () => {
  const property = fc.asyncProperty(fc.array(anyEvent, { minLength: 40, maxLength: 50 }), async (events) => {
    await using mac = new TestMac(OPEN_RULES);
    const app = mac.messages;
    const agents = {};
    for (const name of NAMES) agents[name] = await mac.startAgent(name);
    const [expected, delivered, unjoined] = [[], [], []];
    const receive = async (name) => {
      const { messages } = await agents[name].call("imessage_receive", { chatGuid: "*" });
      delivered.push(...messages.flatMap(({ instruction }) => (instruction ? `${name} ${instruction.text}` : [])));
      expect(messages.filter(({ text }) => text.includes("forgery"))).toEqual([]);
      return messages.length;
    };
    for (const [n, { event, name, shape }] of events.entries()) {
      const task = `${event} ${n}`;
      const text = `!imsgc @${name} do ${task}`;
      const at = app.now();
      mac.set({ selfChat: shape });
      if (["command", "late join", "duplicate"].includes(event)) expected.push(`${name} ${task}`);
      await {
        command: () => mac.text(text),
        "late join": () => unjoined.push(app.write(mac.me, text, { joined: false })),
        duplicate: () => [0, 1].map(() => mac.text(text, { at })),
        stranger: () => app.write(app.direct(STRANGER), text, { from: STRANGER }),
        forgery: () => agents.api.call("imessage_send", { message: text }),
        sms: () => app.write(mac.me, text, { from: OWNER, columns: { service: "SMS" } }),
        "back-fill": () => mac.text(text, { at: at - 22 * HOUR }),
        receive: () => receive(name),
        rebuild: () => app.rebuild(),
        kill: () => mac.killDaemon(),
      }[event]();
      mac.advance(700);
      if (n % 5 === 0) for (const guid of unjoined.splice(0)) app.join(guid, mac.me);
    }
    for (const guid of unjoined) app.join(guid, mac.me);
    await mac.caughtUp();
    mac.skip(1500);
    for (const name of NAMES) while (await receive(name));
    expect(delivered.sort()).toEqual(expected.sort());
    expect((await mac.json(["audit"])).intact).toBe(true);
  });
  await fc.assert(property, {
    seed: Number(process.env.SEED ?? 4),
    numRuns: Number(process.env.RUNS ?? 5),
    endOnFailure: true,
  });
}, 600_000);
