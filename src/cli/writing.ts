import type { Receipt } from "../conversation/post";
import { MINUTE, SECOND } from "../time";
import type { Asked } from "../tools/ask";
import type { Handler, Invocation } from "./command";
import { connect, report } from "./daemon-access";
import { notifyAsHook } from "./hook";
import { printProblem, safe, safeLine, say, shortDate } from "./terminal";

/** Exits 0 only for what has gone or will go by itself. */
export function reportReceipt(invocation: Invocation, receipt: Receipt): number {
  const { status, chatGuid, token, retryAt, note, error } = receipt;
  const to = safeLine(chatGuid);
  const words = {
    sent: `Sent to ${to}`,
    pending: `Pending: Messages is still sending it to ${to}`,
    held: `Held until ${shortDate(retryAt ?? "")}`,
    needs_approval: `Not sent yet: it waits for approval, from the phone or with \`imsgc approve ${token}\``,
    unknown: `Unknown. ${note}`,
    failed: "",
  };
  report(invocation, receipt, () => words[status]);
  if (error) printProblem(error);
  return ["sent", "pending", "held"].includes(status) ? 0 : 1;
}

export async function letterOf({ words, text, list }: Invocation): Promise<object> {
  const typed = words.join(" ");
  const message = typed === "-" ? (await Bun.stdin.text()).replaceAll("\r\n", "\n").trimEnd() : typed;
  return { message, recipient: text("to"), files: list("file") };
}

export const send: Handler = async (invocation) => {
  const args = {
    ...(await letterOf(invocation)),
    idempotencyKey: invocation.text("key"),
    token: invocation.text("token"),
  };
  return reportReceipt(invocation, await connect(invocation).tool("imessage_send", args));
};

export const react: Handler = async (invocation) => {
  const { words, text, flag } = invocation;
  const args = { chat: text("to") ?? "me", reaction: words[0], guid: text("guid"), remove: flag("remove") };
  const receipt = await connect(invocation).tool<Receipt>("imessage_react", args);
  const unchanged = receipt.status === "sent" && receipt.note;
  return unchanged ? report(invocation, receipt, () => unchanged) : reportReceipt(invocation, receipt);
};

export const notify: Handler = async (invocation) => {
  if (await notifyAsHook(invocation)) return 0;
  const { text } = invocation;
  const args = { outcome: text("outcome") ?? "done", task: text("task") ?? "", detail: text("detail") };
  return reportReceipt(invocation, await connect(invocation).tool("imessage_notify", args));
};

export const ask: Handler = async (invocation) => {
  const daemon = connect(invocation);
  const timeout = invocation.number("timeout");
  const options = invocation.list("option");
  let asked = await daemon.tool<Asked>("imessage_ask", {
    question: invocation.words.join(" "),
    options,
    chat: invocation.text("to"),
    deadlineMs: timeout === undefined ? undefined : timeout * SECOND,
    waitMs: 0,
  });
  if (asked.status === "waiting")
    say(`Waiting for the answer to ${asked.id}. ${asked.note?.replace(/Call again.*/, "")}`.trim());
  while (asked.status === "waiting") asked = await daemon.tool("imessage_ask", { id: asked.id, waitMs: 10 * MINUTE });
  const { answer } = asked;
  report(invocation, asked, () => safe(answer ?? ""));
  if (answer === undefined) say("No answer came.");
  // `imsgc ask "Deploy?" && deploy` must not deploy on "no, wait".
  return answer === undefined || /^(no|nope|not|don.?t|stop|wait|cancel)\b/i.test(answer) ? 1 : 0;
};
