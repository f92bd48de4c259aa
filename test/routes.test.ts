import { expect, test } from "bun:test";
import { FULL_RULES, RoutedMac } from "./routes-support";
import { config, eventually, MAYA, MOM, OPEN_RULES, STRANGER, TOM } from "./support";

const WITH_WINDOW = `${OPEN_RULES}\nui_automation = true`;

test.concurrent("the Shortcut takes text for one person when Messages cannot be scripted", async () => {
  await using mac = RoutedMac.unscriptable(FULL_RULES);
  const [maya, room] = [mac.messages.direct(MAYA), mac.messages.group("Ship Room", [MAYA, TOM])];
  const agent = await mac.startAgent("api");
  const send = (recipient, message = "Hello") => agent.call("imessage_send", { recipient, message });
  expect((await send(MAYA)).error.code).toBe("automation_denied");
  mac.desktop = { shortcuts: ["Timer", "imsgc send"] };
  expect((await send(MAYA, '"quoted"\n--to x')).status).toBe("sent");
  expect((await send(room)).error.code).toBe("automation_denied");
  expect((await send(STRANGER)).error.message).toContain("could reach a new number by SMS");
  expect((await send("new@example.com")).status).toBe("sent");
  expect(mac.sent()).toMatchObject([
    { chat: maya, route: "shortcut", text: '🤖 "quoted"\n--to x' },
    { chat: "any;-;new@example.com", route: "shortcut" },
  ]);
});

test.concurrent("a route that may have sent is never followed by another", async () => {
  await using mac = RoutedMac.unscriptable(WITH_WINDOW, {
    shortcuts: ["imsgc send"],
    shortcutFault: "fails after sending",
  });
  mac.serve(WITH_WINDOW);
  const agent = await mac.startAgent("api");
  expect((await agent.call("imessage_send", { message: "one" })).status).toBe("sent");
  mac.set({ sendFault: "timeout before sending" });
  await mac.untilUnknown(agent.call("imessage_send", { message: "two" }));
  mac.set({ sendFault: "automation denied" });
  mac.desktop = { shortcuts: [], windowFault: "accessibility denied" };
  expect((await agent.call("imessage_send", { message: "three" })).status).toBe("sent");
  expect(mac.sent().map(({ route }) => route)).toEqual(["shortcut", "bluebubbles"]);
});

test.concurrent("the window types only into a chat that it is sure of, and gives the focus back", async () => {
  await using mac = RoutedMac.unscriptable();
  const { messages } = mac;
  mac.addContact("Maya Chen", [MAYA]);
  const [maya, mom, room] = [messages.direct(MAYA), messages.direct(MOM), messages.group("Ship Room", [MAYA, TOM])];
  const agent = await mac.startAgent("api");
  const send = (recipient) => agent.call("imessage_send", { recipient, message: "Line one\nline two" });
  const refusal = async (desktop, recipient = MAYA) => {
    mac.desktop = { chat: mom, drafts: {}, windowFault: undefined, ...desktop };
    const { error } = await send(recipient);
    expect(Object.values(mac.desktop.drafts).join("")).toBe(Object.values(desktop.drafts ?? {}).join(""));
    expect(mac.desktop.front).toBe("com.apple.Terminal");
    return `${error.message} ${error.fix}`;
  };

  await refusal({});
  expect(mac.desktop.chat).toBe(mom);
  mac.configure(config(WITH_WINDOW));
  for (const windowFault of [
    "opens a draft",
    "stays on the last chat",
    "focus in search",
    "chat changes before typing",
    "chat changes while typing",
    "app changes while typing",
  ])
    expect(await refusal({ windowFault })).toContain("could not make sure");
  expect(await refusal({ windowFault: "accessibility denied" })).toContain("> Accessibility");
  expect(await refusal({ drafts: { [maya]: "half a thought" } })).toContain("unsent draft");
  expect(mac.sent()).toEqual([]);

  mac.desktop = { drafts: {} };
  for (const recipient of [maya, mom, room]) expect((await send(recipient)).status).toBe("sent");
  expect(mac.sent()).toMatchObject([maya, mom, room].map((chat) => ({ chat, route: "window" })));
  expect(mac.desktop.front).toBe("com.apple.Terminal");
  messages.group("maya chen", [STRANGER, TOM]);
  expect(await refusal({})).toContain("shares its name");
});

test.concurrent("the window is not taken for a person's while it shows a business under that name", async () => {
  await using mac = RoutedMac.unscriptable(WITH_WINDOW, { windowFault: "stays on the last chat" });
  const { messages } = mac;
  mac.addContact("Maya Chen", [MAYA]);
  const [maya, shop] = [messages.direct(MAYA), messages.direct("urn:biz:1")];
  messages.db.run("UPDATE chat SET display_name = 'Maya' WHERE guid = ?", [shop]);
  mac.desktop = { chat: shop };
  const agent = await mac.startAgent("api");
  const { error } = await agent.call("imessage_send", { recipient: maya, message: "Hello" });
  expect(mac.sent()).toEqual([]);
  expect(error.message).toContain("could not make sure");
});

test.concurrent("the window may take 3 s to open, and the newest incoming message may be 200 rows back", async () => {
  await using mac = RoutedMac.unscriptable(WITH_WINDOW, { opensInMs: 3001 });
  const maya = mac.messages.direct(MAYA);
  const lunch = mac.messages.write(maya, "Lunch?", { from: MAYA });
  mac.messages.db.transaction(() => Array.from({ length: 199 }, () => mac.messages.write(maya, "Yes")))();
  const agent = await mac.startAgent("api");
  const react = (reaction) => agent.call("imessage_react", { chat: MAYA, reaction });
  expect((await react("like")).error.code).toBe("window_unsure");
  mac.desktop = { opensInMs: 3000 };
  expect((await react("like")).status).toBe("sent");
  // That reaction is a row too.
  expect((await react("love")).error.code).toBe("message_not_found");
  expect(mac.sent()).toMatchObject([{ target: lunch }]);
});

test.concurrent("through the window, only the newest incoming message takes a reaction", async () => {
  await using mac = new RoutedMac(OPEN_RULES);
  const maya = mac.messages.direct(MAYA);
  const [older, newest] = ["Lunch?", "Or dinner?"].map((text) => mac.messages.write(maya, text, { from: MAYA }));
  const agent = await mac.startAgent("api");
  const react = (args) => agent.call("imessage_react", { chat: MAYA, reaction: "like", ...args });
  const listed = async () => (await agent.client.listTools()).tools.some(({ name }) => name === "imessage_react");
  expect(await listed()).toBe(false);
  expect((await react()).error.message).toContain("macOS offers programs no way");
  mac.configure(config(WITH_WINDOW));
  expect(await listed()).toBe(true);

  expect((await react({ guid: older })).error.code).toBe("not_newest");
  expect((await react()).status).toBe("sent");
  expect((await mac.run(["react", "like", "--to", MAYA])).stdout).toContain("already shows this");
  expect((await mac.run(["react", "like", "--to", MAYA, "--remove"])).status).toBe(0);
  mac.desktop = { windowFault: "no picker" };
  expect((await react()).error.message).toContain("reaction picker");
  expect(Object.values(mac.desktop.drafts).join("")).toBe("");
  mac.desktop = { windowFault: "message arrives" };
  expect((await react()).error.code).toBe("not_newest");
  mac.desktop = { windowFault: undefined };
  mac.set({ sendFault: "no row" });
  expect((await mac.untilUnknown(react())).status).not.toBe("sent");
  expect(mac.sent()).toMatchObject(["like", "-like"].map((reaction) => ({ reaction, target: newest })));

  mac.set({ sendFault: undefined });
  await agent.call("imessage_ask", { question: "Deploy?", options: ["Yes", "No"], waitMs: 0 });
  await mac.phoneGets("Deploy?");
  mac.text("one moment");
  expect((await react({ chat: "me" })).error.rule).toBe("open_question");
});

test.concurrent("the Private API reacts to any message and replies inline; without it, each says so", async () => {
  await using mac = RoutedMac.remote();
  const [maya, tom] = [mac.messages.direct(MAYA), mac.messages.direct(TOM)];
  const [older] = ["Lunch?", "Or dinner?"].map((text) => mac.messages.write(maya, text, { from: MAYA }));
  const agent = await mac.startAgent("api");
  const react = (args) => agent.call("imessage_react", { chat: MAYA, reaction: "love", guid: older, ...args });
  const reply = () => agent.call("imessage_send", { message: "Yes", replyTo: older });
  expect((await react()).error.code).toBe("private_api_missing");
  expect((await reply()).note).toContain("macOS offers no way to reply inline");

  mac.server.options.privateApi = true;
  mac.later(120_000);
  expect(await reply()).toEqual({ status: "sent", guid: expect.any(String), chatGuid: maya });
  expect((await react()).status).toBe("sent");
  expect((await react({ chat: tom })).error.code).toBe("message_not_found");
  const { messages } = await agent.call("imessage_history", { chat: MAYA });
  expect(messages).toMatchObject([{ reactions: [{ reaction: "love" }] }, {}, {}, { replyTo: older }]);
  const heard = await agent.call("imessage_receive", { chatGuid: "*" });
  expect(heard.messages.filter(({ fromMe }) => fromMe)).toEqual([]);

  mac.server.options.privateApi = "helper gone";
  expect((await react({ remove: true })).error.code).toBe("private_api_missing");
  expect(mac.sent()).toMatchObject([{ text: "🤖 Yes" }, { target: older }, { reaction: "love", target: older }]);
});

test.concurrent("a reaction obeys approval, rates and quiet hours, and cannot approve anything", async () => {
  const rules = 'chats.allow = ["*"]\nschedule = { timezone = "UTC", quiet_hours = ["22:00-08:00"] }';
  await using mac = new RoutedMac().serve(`${rules}\nchat."${MAYA}".rate.per_chat_per_minute = 1`, {
    privateApi: true,
  });
  mac.setClock("12:00");
  const maya = mac.messages.direct(MAYA);
  mac.messages.write(maya, "Lunch?", { from: MAYA });
  const agent = await mac.startAgent("api");
  const react = (args) => agent.call("imessage_react", { chat: MAYA, reaction: "like", ...args });

  expect((await react()).status).toBe("needs_approval");
  const prompt = await mac.phoneGets("React with 👍 on “Lunch?”");
  const twins = mac.messages.db.query("SELECT guid FROM message WHERE instr(attributedBody, 'wants to send')");
  const copies = await eventually(() => twins.all().length === 2 && twins.all());
  for (const { guid } of [...copies, {}]) expect((await react({ chat: "me", guid })).error.rule).toBe("own_message");
  expect(mac.sent()).toHaveLength(1);

  mac.react(prompt.guid, "like");
  await mac.phoneGets("Sent to");
  expect(mac.sent().filter(({ chat }) => chat === maya)).toMatchObject([{ reaction: "like" }]);
  expect((await react({ reaction: "love" })).error.rule).toBe("rate.per_chat_per_minute");
  mac.setClock("23:00");
  expect((await react({ reaction: "love" })).error.rule).toBe("schedule.quiet_hours");
  const results = (await mac.auditLines()).filter(({ tool }) => tool === "imessage_react").map(({ result }) => result);
  expect(results).toEqual(expect.arrayContaining(["needs_approval", "refused", "allowed", "sent"]));
});

test.concurrent("the doctor says what each route lacks, and sends nothing", async () => {
  await using mac = RoutedMac.unscriptable();
  const statuses = async () => {
    const { checks } = await mac.json(["doctor"]);
    return ["shortcut", "accessibility", "bluebubbles", "send"].map((id) => checks.find((one) => one.id === id).status);
  };
  expect(await statuses()).toEqual(["skip", "skip", "skip", "fail"]);
  mac.serve(WITH_WINDOW).desktop = { shortcuts: ["imsgc send"] };
  expect(await statuses()).toEqual(["ok", "ok", "ok", "ok"]);
  mac.desktop = { shortcuts: ["imsgc send", "imsgc send"], windowFault: "accessibility denied" };
  await mac.server.stop();
  expect(await statuses()).toEqual(["warn", "fail", "fail", "warn"]);
  expect(mac.sent()).toEqual([]);
  expect(mac.desktop.front).toBe("com.apple.Terminal");
});
