import type { Batch, BodyView, FolderView, MetadataView, SearchResult, SummaryView } from "../tools/mail";
import type { Handler } from "./command";
import { callControl, connect, report } from "./daemon-access";
import { paint, safe, safeLine, say, shortDate, table } from "./terminal";

const BODIES_IN_A_CALL = 5;

export const folders: Handler = async (invocation) => {
  const { flag, text, number } = invocation;
  const result: { folders: FolderView[]; cursor?: string } = flag("all")
    ? await callControl(invocation, "mail folders --all")
    : await connect(invocation).tool("list_folders", { limit: number("limit"), cursor: text("cursor") });
  report(invocation, result, () =>
    table(result.folders.map(({ fullName, locator }) => [safeLine(fullName), paint("dim", locator)])),
  );
  if (flag("json")) return;
  if (result.folders.length === 0) {
    say(flag("all") ? "Mail has no folders." : "No folder is allowed. `imsgc mail folders --all` names them all.");
  }
  if (result.cursor) say(`More: add --cursor ${result.cursor}`);
};

function summaryLines({ receivedDate, sender, subject, folder, read, flagged, locator }: SummaryView): string {
  const notes = [safeLine(folder), read === false && "unread", flagged && "flagged"].filter(Boolean).join(", ");
  const date = paint("dim", (receivedDate ? shortDate(receivedDate) : "no date").padEnd(16));
  const heading = `${paint("cyan", safeLine(sender ?? "No sender"))}: ${safeLine(subject || "(no subject)")}`;
  return `${date}  ${heading} ${paint("dim", `(${notes})`)}\n${" ".repeat(18)}${paint("dim", locator)}`;
}

export const search: Handler = async (invocation) => {
  const { words, text, flag, number } = invocation;
  const result = await connect(invocation).tool<SearchResult>("search_mail", {
    query: words.length ? words.join(" ") : undefined,
    ...Object.fromEntries(["folder", "field", "before", "after", "cursor"].map((name) => [name, text(name)])),
    unread: flag("unread") || undefined,
    flagged: flag("flagged") || undefined,
    threadId: text("thread"),
    limit: number("limit"),
  });
  report(invocation, result, () => result.messages.map(summaryLines).join("\n"));
  if (flag("json")) return;
  const { messages, notSearched = [], searchedBackTo, cursor } = result;
  if (messages.length === 0)
    say(`Nothing ${notSearched.length ? "that was searched" : "in the allowed folders"} matches.`);
  if (searchedBackTo) say(`Searched back to ${shortDate(searchedBackTo)}.`);
  for (const gap of notSearched) say(`Not searched: ${safeLine(gap)}`);
  if (cursor) say(`More: add --cursor ${cursor}`);
};

function messageLines(message: MetadataView & Partial<BodyView>): string {
  const { subject, sender, to, cc, bcc, receivedDate, folder, threadId, attachments, body, truncated, problem } =
    message;
  const headers = Object.entries({
    From: sender,
    To: to.join(", "),
    Cc: cc.join(", "),
    Bcc: bcc.join(", "),
    Date: receivedDate && shortDate(receivedDate),
    Folder: folder,
    Thread: threadId,
    Attached: attachments.join(", "),
  }).flatMap(([name, value]) => (value ? [[paint("dim", `${name}:`), safeLine(value)]] : []));
  const note = problem ?? (truncated ? "The text goes on." : "");
  // The text is indented, so that it cannot forge the start of another message.
  const text = [body && safe(body).replace(/^(?=.)/gm, "  "), note && paint("dim", `(${note})`)].filter(Boolean);
  return [`${paint("bold", safeLine(subject || "(no subject)"))}\n${table(headers)}`, ...text].join("\n\n");
}

export const show: Handler = async (invocation) => {
  const { words: locators, flag, number } = invocation;
  const daemon = connect(invocation);
  const result = await daemon.tool<Batch<MetadataView>>("get_message_metadata", { locators });
  const mayReadText = (await daemon.list<{ name: string }[]>()).some(({ name }) => name === "get_message_bodies");
  const wanted = flag("headers") || !mayReadText ? [] : result.messages;
  for (let first = 0; first < wanted.length; first += BODIES_IN_A_CALL) {
    const some = wanted.slice(first, first + BODIES_IN_A_CALL);
    const args = { locators: some.map(({ locator }) => locator), maxCharacters: number("max") };
    const { messages: bodies } = await daemon.tool<Batch<BodyView>>("get_message_bodies", args);
    for (const message of some)
      Object.assign(
        message,
        bodies.find(({ locator }) => locator === message.locator),
      );
  }
  report(invocation, result, () => result.messages.map(messageLines).join("\n\n"));
  if (!flag("json")) {
    if (!mayReadText && !flag("headers") && result.messages.length) say("The policy does not allow reading the text.");
    for (const locator of result.missingLocators) say(`Moved or deleted, so search for it again: ${locator}`);
  }
  return result.missingLocators.length ? 1 : 0;
};
