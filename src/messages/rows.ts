/** Turns a row of chat.db into what a person sees in Messages. */
import { isPersonal } from "../addresses";
import { epochMsSql } from "./apple-time";
import type { ChatDb } from "./chat-db";
import type { Directory } from "./directory";
import { type Attachment, type Message, REACTIONS } from "./message";
import { maskOneTimeCodes, maskPlainCodes } from "./one-time-codes";
import { decodePayload, decodeRevisions, decodeTranscript, type Payload } from "./payloads";
import { type AttributedText, decodeAttributedBody, type Run } from "./typedstream";

const NUMBERS = [
  "is_from_me",
  "handle_id",
  "other_handle",
  "item_type",
  "group_action_type",
  "associated_message_type",
  "cache_has_attachments",
  "is_audio_message",
  "is_auto_reply",
  "date_edited",
  "date_retracted",
  "schedule_type",
  "is_sent",
  "error",
] as const;
const TEXTS = [
  "guid",
  "text",
  "subject",
  "service",
  "group_title",
  "associated_message_guid",
  "associated_message_emoji",
  "thread_originator_guid",
  "balloon_bundle_id",
] as const;
const BLOBS = ["attributedBody", "message_summary_info", "payload_data"] as const;

export type Row = Record<(typeof NUMBERS)[number], number | null> &
  Record<(typeof TEXTS)[number], string | null> &
  Record<(typeof BLOBS)[number], Uint8Array | null> & {
    rowId: number;
    chatId: number | null;
    at: number;
    stamp: string;
    deletedParts: string | null;
  };

/** The select list for `message m` joined to `chat_message_join j`. Casts keep a damaged value from spreading. */
export function rowColumns(db: ChatDb): string {
  const select = (type: string) => (name: string) =>
    `${db.has(`message.${name}`) ? `CAST(m.${name} AS ${type})` : "NULL"} AS ${name}`;
  const deletedParts = db.has("recoverable_message_part.part_index")
    ? "(SELECT group_concat(part_index) FROM recoverable_message_part WHERE chat_id = j.chat_id AND message_id = m.ROWID)"
    : "NULL";
  return [
    `m.ROWID AS rowId, j.chat_id AS chatId, ${epochMsSql("m.date")} AS at, ${deletedParts} AS deletedParts`,
    "CAST(ifnull(CAST(coalesce(j.message_date, m.date) AS INTEGER), 0) AS TEXT) AS stamp",
    ...NUMBERS.map(select("INTEGER")),
    ...TEXTS.map(select("TEXT")),
    ...BLOBS.map(select("BLOB")),
  ].join(", ");
}

const POLL_VOTE = 4000;
const ATTACHMENT_MARK = "\ufffc";
const NOTHING: AttributedText = { text: "", runs: [], damaged: false };

export function decodeRow(row: Row, db: ChatDb, directory: Directory, now: number): Message {
  const fromMe = row.is_from_me === 1;
  const sender = fromMe ? undefined : (directory.handles.get(row.handle_id ?? 0) ?? "unknown");
  const stored = row.attributedBody?.length ? decodeAttributedBody(row.attributedBody) : NOTHING;
  const revisions = row.message_summary_info ? decodeRevisions(row.message_summary_info) : undefined;
  const gone = [...(row.deletedParts?.split(",").map(Number) ?? []), ...(revisions?.unsentParts ?? [])];
  const runs = stored.runs.filter((run) => !gone.includes(partOf(run)));
  const whole = stored.damaged ? row.text || stored.text : stored.text || (row.text ?? "");
  // With no runs to tell the parts apart, a removed part takes the rest with it.
  const remaining = gone.length
    ? runs.map(({ start, length }) => stored.text.slice(start, start + length)).join("")
    : whole;
  const body = row.date_retracted && !revisions?.unsentParts.length ? "" : remaining;

  const marks = body.includes(ATTACHMENT_MARK) ? body.split(ATTACHMENT_MARK).length - 1 : 0;
  const files = row.cache_has_attachments || marks ? attachmentRows(db, row.rowId) : [];
  const kept = gone.length || row.date_retracted ? strings(runs, "__kIMFileTransferGUIDAttributeName") : undefined;
  const attachments = files.filter((file) => !file.hidden && (!kept || kept.includes(file.guid))).map(toAttachment);
  const withdrawn = Boolean(revisions?.unsentParts.length || row.date_retracted);
  const emptied = !body && (withdrawn || gone.length > 0);
  const payload: Payload = row.payload_data && !emptied ? decodePayload(row.payload_data) : {};

  const fromMachine = sender !== undefined && !isPersonal(sender);
  const mask = (text: string): string => maskOneTimeCodes(text, markedCodes(stored.runs), fromMachine);
  const said =
    body.replace(/[\ufffc]/g, "").trim() === "" ? "" : marks ? body.replaceAll(ATTACHMENT_MARK, "").trim() : body;
  const transcript = row.is_audio_message && !emptied ? transcriptOf(runs, files) : undefined;
  const app =
    row.balloon_bundle_id && !payload.link && !emptied ? appText(payload, said, row.balloon_bundle_id) : undefined;
  const text = row.item_type
    ? describeEvent(row, directory)
    : [emptied ? "" : row.subject, app ?? (said || transcript || payload.link?.url)].filter(Boolean).join("\n");
  const shown = mask(text);
  const mentions = strings(runs, "__kIMMentionConfirmedMention");

  const message: Message = {
    rowId: row.rowId,
    guid: row.guid ?? "",
    at: row.at,
    stamp: BigInt(row.stamp),
    chatId: row.chatId ?? 0,
    fromMe,
    sender,
    service: row.service ?? "",
    text: shown,
    typed: shown === text ? text : maskPlainCodes(text, markedCodes(stored.runs)),
    body: said,
    partCount: stored.runs.reduce((count, run) => Math.max(count, partOf(run) + 1), files.length + 1),
    attachments,
    incomplete:
      !row.balloon_bundle_id && files.length < Math.max(marks, row.cache_has_attachments && !withdrawn ? 1 : 0),
    replyTo: row.thread_originator_guid ?? undefined,
    mentions: mentions.length ? mentions : undefined,
    // An unsend sets `date_edited` too.
    edited: Boolean(revisions?.edited || (row.date_edited && !withdrawn)),
    unsent: withdrawn ? emptied || "partly" : undefined,
    damaged: stored.damaged && !row.text,
    automatic: Boolean(row.is_auto_reply),
    voice: Boolean(row.is_audio_message),
    scheduled: Boolean(row.schedule_type) && row.at > now,
    event: Boolean(row.item_type),
    link: payload.link && {
      url: mask(payload.link.url),
      title: payload.link.title && mask(payload.link.title),
      summary: payload.link.summary && mask(payload.link.summary),
    },
    poll: payload.poll,
    delivery: { sent: Boolean(row.is_sent), error: row.error ?? 0 },
  };
  return row.associated_message_guid ? Object.assign(message, association(row, payload)) : message;
}

function association(row: Row, payload: Payload): Pick<Message, "tapback" | "vote" | "extendsPoll"> {
  const [, part, target = ""] = /^(?:p:(\d+)\/|bp:)?(.*)$/s.exec(row.associated_message_guid ?? "") ?? [];
  const type = row.associated_message_type ?? 0;
  if (type === POLL_VOTE) return { vote: { target, options: payload.votes ?? [] } };
  if (payload.poll && target !== row.guid) return { extendsPoll: target };
  if (type < 1000 || type >= POLL_VOTE) return {};
  const reaction = (type >= 2000 ? REACTIONS[type % 1000] : undefined) ?? row.associated_message_emoji ?? "sticker";
  return { tapback: { target, part: Number(part ?? 0), reaction, removed: type >= 3000 } };
}

function partOf(run: Run): number {
  const part = run.attributes.__kIMMessagePartAttributeName;
  return typeof part === "number" ? part : 0;
}

function strings(runs: Run[], attribute: string): string[] {
  return runs.map((run) => run.attributes[attribute]).filter((value) => typeof value === "string");
}

function markedCodes(runs: Run[]): string[] {
  return runs.flatMap(({ attributes }) => {
    const { code, displayCode } = Object(attributes.__kIMOneTimeCodeAttributeName);
    return [displayCode, code].filter((value) => typeof value === "string" && value !== "");
  });
}

interface AttachmentRow {
  guid: string;
  path: string | null;
  name: string | null;
  type: string | null;
  bytes: number | null;
  state: number | null;
  hidden: number | null;
  userInfo: Uint8Array | null;
}

function attachmentRows(db: ChatDb, rowId: number): AttachmentRow[] {
  const optional = (name: string): string => (db.has(`attachment.${name}`) ? `a.${name}` : "NULL");
  return db.all(
    `SELECT a.guid, CAST(a.filename AS TEXT) AS path, CAST(a.transfer_name AS TEXT) AS name, a.mime_type AS type,
       a.total_bytes AS bytes, ${optional("transfer_state")} AS state, ${optional("hide_attachment")} AS hidden,
       CAST(${optional("user_info")} AS BLOB) AS userInfo
     FROM message_attachment_join j JOIN attachment a ON a.ROWID = j.attachment_id
     WHERE j.message_id = ? ORDER BY j.attachment_id`,
    rowId,
  );
}

function toAttachment({ guid, path, name, type, bytes, state }: AttachmentRow): Attachment {
  return {
    guid,
    name: name ?? path?.split("/").at(-1) ?? "attachment",
    type: type ?? undefined,
    bytes: bytes ?? 0,
    path: path ?? undefined,
    failed: state === 6 || state === 7,
  };
}

function transcriptOf(runs: Run[], files: AttachmentRow[]): string | undefined {
  const userInfo = files[0]?.userInfo;
  return strings(runs, "IMAudioTranscription")[0] ?? (userInfo ? decodeTranscript(userInfo) : undefined);
}

/** The body of an app message is often only a placeholder. */
function appText(payload: Payload, said: string, bundleId: string): string {
  if (payload.poll) return payload.poll.title ?? "Poll";
  const readable = /\ufffd|\$\(kIM/.test(said) ? "" : said;
  return payload.summary ?? (readable || `[${bundleId.split(/[.:]/).at(-1)}]`);
}

function describeEvent(row: Row, directory: Directory): string {
  const address = directory.handles.get(row.other_handle ?? 0);
  const member = address ? (directory.contactName(address) ?? address) : "someone";
  const action = row.group_action_type ?? 0;
  switch (row.item_type) {
    case 1:
      if (action === 1) return `removed ${member}`;
      return row.other_handle === row.handle_id && !row.is_from_me ? "changed their number" : `added ${member}`;
    case 2:
      return row.group_title ? `named the conversation “${row.group_title}”` : "removed the conversation's name";
    case 3:
      return (
        ["left the conversation", "changed the group photo", "removed the group photo"][action] ??
        "changed the background"
      );
    default:
      return (
        { 4: "changed location sharing", 5: "kept an audio message", 6: "started a call" }[row.item_type ?? 0] ?? ""
      );
  }
}
