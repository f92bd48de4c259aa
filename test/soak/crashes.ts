/** Kills the daemon and its clients at random points in sends, questions, approvals and commands. */
import { Database } from "bun:sqlite";
import { strict as assert } from "node:assert";
import { seeded } from "../../scripts/benchmark/history";
import { DaemonClient } from "../../src/daemon/client";
import { eventually, HOUR, MAYA, MINUTE, TestMac } from "../support";

const RULES = `chats.allow = ["*"]\napproval.mode = "always"\nrate = { per_chat_per_minute = 600, global_per_hour = 3600 }`;
const REPORT = /\n> !imsgc @\w+ do (<\d+>)$/;
const WAITING = `SELECT 1 FROM outbox WHERE status IN ('queued', 'sending', 'held', 'needs_approval')
  UNION ALL SELECT 1 FROM instructions WHERE status IN ('asking', 'waiting')`;
const NAMES = ["api", "web", "infra"];

async function daemonPid(mac) {
  using client = new DaemonClient({ role: "command" }, mac.paths);
  const listening = await Bun.connect({
    unix: mac.paths.socket,
    socket: { data() {}, open: (socket) => void socket.end() },
  }).catch(() => {});
  return listening && (await client.control("status")).pid;
}

export async function soakCrashes({ kills, seed }) {
  const random = seeded(seed);
  const pick = (list) => list[Math.floor(random() * list.length)];
  await using mac = new TestMac(RULES);
  const maya = mac.messages.direct(MAYA);
  const agents = {};
  for (const name of NAMES) agents[name] = await mac.startAgent(name);
  const [receipts, answers, delivered, commands] = [new Map(), new Map(), [], new Map()];
  let [running, count, seen] = [true, 0, 0];

  const receive = async (name, waitMs) => {
    const { messages = [] } = await agents[name].call("imessage_receive", { waitMs });
    for (const { instruction } of messages) if (instruction) delivered.push(`${name} ${instruction.text}`);
    return messages.length;
  };
  const steps = {
    send: async (name, id) => receipts.set(id, await agents[name].call("imessage_send", { message: id })),
    draft: (name, id) => agents[name].call("imessage_send", { message: id, recipient: MAYA }),
    ask: async (name, id) =>
      answers.set(id, await agents[name].call("imessage_ask", { question: id, waitMs: 3000, deadlineMs: MINUTE })),
    receive: (name) => receive(name, 1500),
  };
  const work = async (name) => {
    while (running) await steps[pick(Object.keys(steps))](name, `<${++count}>`).catch(() => Bun.sleep(10));
  };
  const phone = () => {
    for (const { text } of mac.sent().slice(seen)) {
      seen++;
      const code = /“(?:yes )?([a-z]{5})[ ”]/.exec(text)?.[1];
      if (code) mac.text(text.includes("wants to send") ? `yes ${code}` : `${code} for ${/<\d+>/.exec(text)}`);
    }
    if (random() > 0.1) return;
    const [name, id] = [pick(NAMES), `<${++count}>`];
    commands.set(mac.text(`!imsgc @${name} do ${id}`), `${name} ${id}`);
  };

  const working = Promise.all(NAMES.map(work));
  for (let killed = 0; killed < kills; ) {
    for (let ticks = 1 + random() * 12; ticks > 0; ticks--) {
      await Bun.sleep(random() * 15);
      phone();
      mac.advance(400);
    }
    const name = random() < 0.25 ? pick(NAMES) : undefined;
    const pid = name ? agents[name].pid : await daemonPid(mac);
    if (!pid) continue;
    await Bun.sleep(random() * 10);
    process.kill(pid, "SIGKILL");
    killed++;
    if (!name) continue;
    await agents[name].client.close();
    agents[name] = await mac.startAgent(name);
  }
  running = false;
  await mac.hurry(working);
  await mac.caughtUp();
  mac.skip(2000);
  for (const name of NAMES) while (await receive(name, 0));

  using state = new Database(mac.paths.state, { readonly: true });
  const rows = (sql) => state.query(sql).all();
  await eventually(async () => {
    mac.skip(HOUR / 4);
    await mac.caughtUp();
    return rows(WAITING).length === 0;
  }, "every accepted send has an outcome");

  const timesSent = (chat) =>
    Map.groupBy(
      mac.texts(chat).flatMap((text) => (REPORT.test(text) ? [] : (/<\d+>/.exec(text)?.[0] ?? []))),
      String,
    );
  const reported = new Set(mac.texts().map((text) => REPORT.exec(text)?.[1]));
  const [toOwner, toMaya] = [timesSent(mac.me), timesSent(maya)];
  for (const [id, copies] of [...toOwner, ...toMaya]) assert.equal(copies.length, 1, `${id} was sent twice`);
  for (const id of toMaya.keys()) assert(toOwner.has(id), `${id} was sent with no prompt`);
  for (const [id, { status, error }] of receipts) {
    if (status === "sent") assert(toOwner.has(id), `${id} was called sent`);
    else if (error && error.code !== "daemon_unavailable") assert(!toOwner.has(id), `${id} was called failed`);
  }
  for (const [id, { answer }] of answers)
    assert(answer === undefined || answer === `for ${id}`, `${id} got "${answer}"`);
  assert.equal(new Set(delivered).size, delivered.length, "a command ran twice");
  for (const one of delivered) assert([...commands.values()].includes(one), `${one} was never commanded`);
  // A command that reached no agent died with its client or ran out of time, and the owner must have been told.
  const undelivered = [...commands].filter(([, one]) => !delivered.includes(one));
  const unquoted = undelivered.filter(([, one]) => !reported.has(one.split(" ")[1]));
  // A report is a send like any other, so a kill can leave it `unknown`, and then only the Mac shows it.
  const lostReports = rows("SELECT 1 FROM outbox WHERE kind = 'reply' AND status = 'unknown'").length;
  assert(unquoted.length <= lostReports, `${unquoted.map(([, one]) => one)} vanished unreported`);
  for (const [guid, one] of unquoted) {
    const ended = rows(`SELECT 1 FROM instructions WHERE guid = '${guid}' AND (status = 'dropped' OR answered)`);
    assert.equal(ended.length, 1, `${one} has no outcome`);
  }
  const audit = await mac.json(["audit", "--limit", "0"]);
  assert(audit.intact, JSON.stringify(audit));
  const unknown = [...receipts.values()].filter(({ status }) => status === "unknown").length;
  const answered = [...answers.values()].filter(({ answer }) => answer).length;
  return {
    kills,
    sends: receipts.size,
    unknown,
    answered,
    approved: toMaya.size,
    commands: commands.size,
    undelivered: undelivered.length,
    withReportLost: unquoted.length,
    auditLines: audit.entries,
  };
}
