import { DaemonClient } from "../daemon/client";
import { problemOf } from "../errors";
import { TAPBACK_SYMBOLS } from "../messages/message";
import { MINUTE, SECOND } from "../time";
import type { History } from "../tools/history";
import type { ChatView, MessageView } from "../tools/views";
import { size } from "../units";
import type { Handler, Invocation } from "./command";
import { callControl, connect, report } from "./daemon-access";
import { paint, printProblem, safe, safeLine, say, shortDate, table } from "./terminal";

const FLAGS = ["edited", "voice", "scheduled", "failed", "damaged", "truncated"] as const;

function messageLines(message: MessageView): string {
  const { text, name, handle, chatName, attachments = [], reactions = [], poll = [], link, unsent } = message;
  const who = safeLine(name ?? handle);
  const where = chatName && safeLine(chatName) !== who ? `${safeLine(chatName)} › ` : "";
  const notes = [
    message.replyTo && "reply",
    unsent === "partly" && "partly unsent",
    ...FLAGS.filter((flag) => message[flag]),
  ].filter(Boolean);
  const body = [
    unsent === true ? paint("dim", "unsent a message") : safe(text),
    ...(link?.title ? [`🔗 ${safeLine(link.title)}`] : []),
    ...attachments.map((file) => `📎 ${safeLine(file.name)} (${size(file.bytes)})`),
    ...poll.map(({ option, votes }) => safeLine(`○ ${option}${votes.length ? `: ${votes.join(", ")}` : ""}`)),
  ].filter(Boolean);
  const reacted = reactions.map((one) =>
    safeLine(`${TAPBACK_SYMBOLS[one.reaction] ?? one.reaction} ${one.name ?? one.handle}`),
  );
  const trailer = paint("dim", [notes.length ? ` (${notes.join(", ")})` : "", ...reacted].join("  "));
  const speaker = paint(message.fromMe ? "green" : "cyan", where + who) + (message.event || unsent === true ? "" : ":");
  // Further lines are indented, so that a message cannot forge the start of another.
  return `${paint("dim", shortDate(message.date))}  ${speaker} ${body.join("\n").replaceAll("\n", `\n${" ".repeat(20)}`)}${trailer}`;
}

function footer(invocation: Invocation, count: number, none: string, cursor?: string): undefined {
  if (invocation.flag("json")) return;
  if (count === 0) say(none);
  if (cursor) say(`More: add --cursor ${cursor}`);
}

function pageArguments({ text, number }: Invocation): object {
  return { limit: number("limit"), cursor: text("cursor"), before: text("before"), after: text("after") };
}

export const chats: Handler = async (invocation) => {
  const query = invocation.words.join(" ") || undefined;
  if (invocation.flag("all")) {
    const all = await callControl(invocation, "chats --all");
    const found = all.chats.filter(({ name, guid }) =>
      `${name} ${guid}`.toLowerCase().includes(query?.toLowerCase() ?? ""),
    );
    return report(invocation, { chats: found }, () =>
      table(found.map(({ name, guid }) => [safeLine(name), paint("dim", safeLine(guid))])),
    );
  }
  const args = { query, unread: invocation.flag("unread"), ...pageArguments(invocation) };
  const result = await connect(invocation).tool<{ chats: ChatView[]; cursor?: string }>("imessage_chats", args);
  const row = ({ lastDate, name, me, sms, unread, guid }: ChatView): string[] => [
    paint("dim", lastDate ? shortDate(lastDate) : ""),
    safeLine(name).slice(0, 50) + (me ? " (me)" : "") + (sms ? " (SMS)" : ""),
    paint("yellow", unread ? `${unread} unread` : ""),
    paint("dim", safeLine(guid)),
  ];
  report(invocation, result, () => table(result.chats.map(row)));
  return footer(
    invocation,
    result.chats.length,
    "No allowed chat matches. `imsgc chats --all` names the others.",
    result.cursor,
  );
};

export const history: Handler = async (invocation) => {
  const args = {
    chat: invocation.words.join(" ") || undefined,
    around: invocation.text("around"),
    ...pageArguments(invocation),
  };
  const result = await connect(invocation).tool<History>("imessage_history", args);
  report(invocation, result, () =>
    [paint("bold", safeLine(result.chat.name)), ...result.messages.map(messageLines)].join("\n"),
  );
  return footer(invocation, result.messages.length, "No messages.", result.cursor);
};

export const search: Handler = async (invocation) => {
  const { words, text } = invocation;
  const args = { query: words.join(" "), chat: text("chat"), from: text("from"), ...pageArguments(invocation) };
  const result = await connect(invocation).tool<{ messages: MessageView[]; cursor?: string }>("imessage_search", args);
  report(invocation, result, () => result.messages.map(messageLines).join("\n"));
  return footer(invocation, result.messages.length, "Nothing in the allowed chats matches.", result.cursor);
};

export const watch: Handler = async (invocation) => {
  const name = invocation.text("name");
  const daemon = new DaemonClient({ role: name ? "agent" : "observer", name, client: invocation.text("client") });
  const chatGuid = invocation.words.join(" ") || "*";
  let lastProblem: string | undefined;
  for (let waitMs = 0; ; waitMs = 10 * MINUTE) {
    try {
      const { messages } = await daemon.tool<{ messages: MessageView[] }>("imessage_receive", { chatGuid, waitMs });
      if (waitMs === 0) say("Watching for new messages. Ctrl-C ends it.");
      for (const message of messages) report(invocation, message, () => messageLines(message));
      lastProblem = undefined;
    } catch (error) {
      // Once it has started, a pause or a passing fault should not end it.
      if (waitMs === 0) throw error;
      if (problemOf(error).code !== lastProblem) printProblem(problemOf(error));
      lastProblem = problemOf(error).code;
      await Bun.sleep(5 * SECOND);
    }
  }
};
