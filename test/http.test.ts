import { expect, test } from "bun:test";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { MailMac } from "./mail-support";
import { config, eventually, textsOf } from "./support";

const TOKENS = { WEB_TOKEN: "web-token-0123456789", BOT_TOKEN: "bot-token-0123456789" };
const CLIENTS = `mail = { folders = ["*"], allow_bodies = true }
client.web = { transport = "http", token_env = "WEB_TOKEN" }
client.bot = { transport = "http", token_env = "BOT_TOKEN", tools = ["search_mail"], mail.folders = ["Work/*"] }
client.local = { transport = "stdio", mode = "read", mail.allow_bodies = false }`;
const INITIALIZE = {
  jsonrpc: "2.0",
  id: 1,
  method: "initialize",
  params: { protocolVersion: "2025-11-25", capabilities: {}, clientInfo: { name: "web", version: "1" } },
};
const ERAS = ["legacy", { pin: "2026-07-28" }];

/** The real server, on a loopback port that it has just chosen. */
async function serve(mac, env = TOKENS) {
  const child = mac.spawn(["mcp", "--http"], { env: { ...env, PORT: "0" } });
  const reader = child.stderr.getReader();
  let said = "";
  while (!/http:\S+\/mcp/.test(said)) {
    const { value, done } = await reader.read();
    if (done) throw new Error(said);
    said += Buffer.from(value);
  }
  const url = new URL(/http:\S+/.exec(said)[0]);
  const clients = [];
  return {
    url,
    said,
    async connect(token, mode, name = "test") {
      const client = new Client({ name, version: "1" }, { versionNegotiation: { mode } });
      const requestInit = { headers: { authorization: `Bearer ${token}` } };
      await client.connect(new StreamableHTTPClientTransport(url, { requestInit }));
      clients.push(client);
      const call = async (name, args = {}, options) =>
        (await client.callTool({ name, arguments: args }, options)).structuredContent;
      return { client, call };
    },
    post: (body, headers = {}, options = {}) =>
      fetch(url, {
        method: "POST",
        body: typeof body === "string" ? body : JSON.stringify(body),
        headers: {
          "content-type": "application/json",
          accept: "application/json, text/event-stream",
          authorization: `Bearer ${TOKENS.WEB_TOKEN}`,
          ...headers,
        },
        ...options,
      }),
    async [Symbol.asyncDispose]() {
      await Promise.all(clients.map((client) => client.close()));
      child.kill();
      await child.exited;
    },
  };
}

const isListening = async (mac) => (await mac.json(["status"])).agents.some(({ state }) => state === "listening");

test.concurrent.each(ERAS)("in era %j, only the token says who a client is", async (era) => {
  await using mac = new MailMac(CLIENTS);
  mac.deliver("Work/INBOX", { subject: "work" });
  mac.deliver("iCloud/INBOX", { subject: "home" });
  await using server = await serve(mac);
  const [web, bot] = [await server.connect(TOKENS.WEB_TOKEN, era), await server.connect(TOKENS.BOT_TOKEN, era, "web")];
  expect(bot.client.getNegotiatedProtocolVersion() === "2026-07-28").toBe(era !== "legacy");
  expect((await bot.client.listTools()).tools.map(({ name }) => name)).toEqual(["search_mail"]);
  expect((await bot.call("search_mail")).messages).toMatchObject([{ subject: "work" }]);
  expect((await bot.call("imessage_history")).error.rule).toBe("tools");
  expect((await web.call("search_mail")).messages).toHaveLength(2);
  expect((await mac.auditLines()).map(({ client }) => client)).toEqual(["bot", "bot", "web"]);

  let told = false;
  web.client.setNotificationHandler("notifications/tools/list_changed", () => {
    told = true;
  });
  if (era !== "legacy") await web.client.listen({ toolsListChanged: true });
  await web.client.listTools();
  mac.configure(config(CLIENTS.replace('web = { transport = "http",', "web = {")));
  mac.configure('client.web.transport = "http"', "shell");
  expect((await web.call("search_mail")).error).toMatchObject({ code: "ACCESS_DENIED", rule: "transport" });
  expect((await web.call("imessage_ping")).error.rule).toBe("transport");
  await eventually(() => told);
});

test.concurrent.each(ERAS)("in era %j, a wait gets each message once, and a cancelled wait takes none", async (era) => {
  await using mac = new MailMac(CLIENTS);
  await using server = await serve(mac);
  const { call } = await server.connect(TOKENS.WEB_TOKEN, era);
  await call("imessage_ping");
  const cancel = new AbortController();
  const cancelled = call("imessage_receive", { waitMs: 20_000 }, { signal: cancel.signal }).catch(() => "cancelled");
  await eventually(() => isListening(mac));
  cancel.abort();
  expect(await cancelled).toBe("cancelled");
  await eventually(async () => {
    mac.advance(4000);
    return !(await isListening(mac));
  });
  const waiting = call("imessage_receive", { waitMs: 20_000 });
  await eventually(() => isListening(mac));
  mac.text("hello");
  expect(textsOf(await waiting)).toEqual(["hello"]);
  expect(await call("imessage_receive", { waitMs: 100 })).toEqual({ messages: [] });
});

test.concurrent("a 2025 client that hangs up in mid-wait loses no message", async () => {
  await using mac = new MailMac(CLIENTS);
  await using server = await serve(mac);
  const session = { "mcp-session-id": (await server.post(INITIALIZE)).headers.get("mcp-session-id") };
  const receive = (id, options) =>
    server.post(
      { jsonrpc: "2.0", id, method: "tools/call", params: { name: "imessage_receive", arguments: { waitMs: 20_000 } } },
      session,
      options,
    );
  const hangUp = new AbortController();
  receive(2, { signal: hangUp.signal })
    .then((response) => response.text())
    .catch(() => {});
  await eventually(() => isListening(mac));
  hangUp.abort();
  await eventually(async () => {
    mac.advance(4000);
    return !(await isListening(mac));
  });
  mac.text("kept");
  expect(await (await receive(3)).text()).toContain("kept");
});

test.concurrent("a client has 64 sessions, calls and subscriptions, and each call needs its own id", async () => {
  await using mac = new MailMac(CLIENTS);
  const longest = "t".repeat(4096);
  await using server = await serve(mac, { WEB_TOKEN: `${TOKENS.WEB_TOKEN}\r`, BOT_TOKEN: longest });
  const open = async () => ({ "mcp-session-id": (await server.post(INITIALIZE)).headers.get("mcp-session-id") });
  const ping = (id) => ({ jsonrpc: "2.0", id, method: "ping" });
  const statusOf = async (body, session) => (await server.post(body, session)).status;
  expect(await statusOf(INITIALIZE, { authorization: `Bearer ${longest}` })).toBe(200);
  const [session, oldest] = [await open(), await open()];
  for (let n = 2; n < 64; n++) await open();
  expect(await statusOf(ping(1), session)).toBe(200);
  await open();
  expect([await statusOf(ping(1), oldest), await statusOf(ping(1), session)]).toEqual([404, 200]);
  const many = (count, make) => Array.from({ length: count }, (_, n) => make(n));
  expect([await statusOf(many(101, ping), session), await statusOf(many(100, ping), session)]).toEqual([400, 200]);

  const call = (id, name, args) => ({ jsonrpc: "2.0", id, method: "tools/call", params: { name, arguments: args } });
  const wait = (id) => call(id, "imessage_receive", { waitMs: 20_000 });
  const probe = async () => (await server.post(call("probe", "imessage_ping", {}), session)).text();
  await probe();
  const waits = [await server.post(many(63, wait), session)];
  expect(await probe()).toContain("chatCount");
  expect(await statusOf(wait(0), session)).toBe(409);
  waits.push(await server.post(wait(63), session));
  expect(await probe()).toContain("64 calls are already running");
  await Promise.all(waits.map(({ body }) => body.cancel()));

  const { client } = await server.connect(longest, ERAS[1]);
  const listen = () => client.listen({ toolsListChanged: true });
  await Promise.all(many(64, listen));
  await expect(listen()).rejects.toThrow(/limit/i);
});

test.concurrent("strangers, web pages, other clients' sessions and bad requests are refused", async () => {
  await using mac = new MailMac(CLIENTS);
  await using server = await serve(mac);
  const { post, url } = server;
  const answers = [];
  for (const authorization of [
    "",
    "Bearer",
    "Bearer wrong",
    `Basic ${TOKENS.WEB_TOKEN}`,
    `Bearer ${TOKENS.WEB_TOKEN}x`,
  ]) {
    const response = await post(INITIALIZE, { authorization });
    answers.push(`${response.status} ${response.headers.get("www-authenticate")} ${await response.text()}`);
  }
  expect([...new Set(answers)]).toEqual([expect.stringMatching(/^401 Bearer /)]);
  for (const headers of [{ host: "example.com" }, { origin: "https://example.com" }, { origin: "null" }]) {
    expect((await post(INITIALIZE, headers)).status).toBe(403);
  }
  expect((await fetch(new URL("/other", url))).status).toBe(404);
  const preflight = await fetch(url, { method: "OPTIONS", headers: { origin: url.origin } });
  const opened = await post(INITIALIZE, { origin: url.origin });
  expect([...preflight.headers.keys(), ...opened.headers.keys()].join()).not.toContain("access-control");

  const session = { "mcp-session-id": opened.headers.get("mcp-session-id") };
  const ping = { jsonrpc: "2.0", id: 2, method: "ping" };
  const asBot = { ...session, authorization: `Bearer ${TOKENS.BOT_TOKEN}` };
  expect((await post(ping, asBot)).status).toBe(403);
  expect((await post("", asBot, { method: "DELETE" })).status).toBe(403);
  expect((await post(ping, session)).status).toBe(200);
  expect((await post(ping, { "mcp-session-id": "unknown" })).status).toBe(404);
  for (const body of ["{", "null", "[null]", JSON.stringify(ping)]) expect((await post(body)).status).toBe(400);

  const announce = async (length) => {
    const answer = Promise.withResolvers();
    const socket = await Bun.connect({
      hostname: url.hostname,
      port: Number(url.port),
      socket: { data: (_, bytes) => answer.resolve(bytes.toString()) },
    });
    socket.write(
      `POST /mcp HTTP/1.1\r\nHost: ${url.host}\r\nAuthorization: Bearer ${TOKENS.WEB_TOKEN}\r\nContent-Length: ${length}\r\n\r\n{`,
    );
    return answer.promise.finally(() => socket.end());
  };
  expect((await post(JSON.stringify(ping).padEnd(1 << 20), session)).status).toBe(200);
  expect(await announce((1 << 20) + 1)).toStartWith("HTTP/1.1 413");
  expect(await announce(100)).toStartWith("HTTP/1.1 408");
  expect((await mac.run(["mcp", "--http", "--port", url.port], { env: TOKENS })).stderr).toContain("is in use");
});

test.concurrent("a server with a wrong identity or token does not start, and shows no token", async () => {
  await using mac = new MailMac(CLIENTS);
  const refusal = async (args, env = TOKENS) => {
    const { status, stdout, stderr } = await mac.run(["mcp", ...args], { env: { PORT: "0", ...env } });
    expect([status, stdout, stderr.includes("0123456789")]).toEqual([1, "", false]);
    return stderr;
  };
  expect(await refusal(["--client", "lokal"])).toContain('no client called "lokal"');
  expect(await refusal(["--client", "web"])).toContain("only over HTTP");
  expect(await refusal(["--http", "--client", "web"])).toContain("token says which client");
  expect(await refusal(["--http", "--port", "70000"])).toContain("not a port");
  expect(await refusal(["--http"], { WEB_TOKEN: TOKENS.WEB_TOKEN })).toContain(
    "BOT_TOKEN, the token of client bot, is not set",
  );
  expect(await refusal(["--http"], { ...TOKENS, BOT_TOKEN: TOKENS.WEB_TOKEN })).toContain("same token");
  expect(await refusal(["--http"], { ...TOKENS, BOT_TOKEN: "a 0123456789" })).toContain("has a space");
  expect(await refusal(["--http"], { ...TOKENS, BOT_TOKEN: "t".repeat(4097) })).toContain("over 4,096");
  const local = await mac.startAgent("api", ["--client", "local"]);
  expect((await local.call("imessage_send", { message: "hi" })).error.rule).toBe("mode");

  mac.configure(config('client.web = { transport = "http", token_env = "secret-0123456789" }'));
  expect(await refusal(["--http"])).toContain("needs `token_env`");
  mac.configure(config('client.web.token_env = "WEB_TOKEN"'));
  expect(await refusal(["--http"])).toContain("no HTTP client");
  await mac.onTerminal(["seal"]);
  mac.configure(config(CLIENTS));
  expect(await refusal(["--http"])).toContain("no HTTP client");
});
