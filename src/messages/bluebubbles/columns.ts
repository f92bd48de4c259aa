/** Turns the server's JSON back into the columns of chat.db. */
import { MINUTE } from "../../time";
import { toStamp } from "../apple-time";
import { MASKED_CODE } from "../one-time-codes";
import { REACTIONS } from "../route";
import type { Described } from "./queries";

const SEND_LATER = 2;

export const MESSAGE_COLUMNS = {
  ROWID: "INTEGER PRIMARY KEY",
  guid: "TEXT UNIQUE",
  text: "TEXT",
  subject: "TEXT",
  service: "TEXT",
  date: "INTEGER",
  date_edited: "INTEGER",
  date_retracted: "INTEGER",
  handle_id: "INTEGER",
  other_handle: "INTEGER",
  error: "INTEGER",
  is_from_me: "INTEGER",
  is_sent: "INTEGER",
  is_read: "INTEGER",
  is_system_message: "INTEGER",
  is_auto_reply: "INTEGER",
  is_audio_message: "INTEGER",
  cache_has_attachments: "INTEGER",
  item_type: "INTEGER",
  group_action_type: "INTEGER",
  group_title: "TEXT",
  associated_message_type: "INTEGER",
  associated_message_guid: "TEXT",
  associated_message_emoji: "TEXT",
  thread_originator_guid: "TEXT",
  balloon_bundle_id: "TEXT",
  schedule_type: "INTEGER",
};

export type MessageColumns = Record<
  keyof typeof MESSAGE_COLUMNS,
  string | number | bigint | boolean | null | undefined
>;

export function columnsOf(row: Described, now: number): MessageColumns {
  const { editedParts, editedContent, retractedParts } = row.messageSummaryInfo?.[0] ?? {};
  const withdrawn = Boolean(retractedParts?.length || row.dateRetracted);
  const revised = withdrawn || Boolean(editedParts?.length || editedContent?.length);
  const type = associatedType(String(row.associatedMessageType ?? 0));
  const at = row.dateCreated ?? 0;
  return {
    ROWID: row.originalROWID,
    guid: row.guid,
    text: textOf(row),
    subject: row.subject,
    // Whatever the server does not vouch for as iMessage is treated as forgeable.
    service: row.overIMessage ? "iMessage" : "SMS",
    date: toStamp(at),
    date_edited: row.dateEdited ? toStamp(row.dateEdited) : revised,
    date_retracted: withdrawn && !row.text,
    handle_id: row.handle?.originalROWID,
    other_handle: row.otherHandle,
    error: row.error ?? 0,
    is_from_me: row.isFromMe,
    is_sent: row.isFromMe && row.settled,
    is_read: row.isFromMe || row.settled,
    is_system_message: Boolean(row.isSystemMessage),
    is_auto_reply: row.isAutoReply,
    is_audio_message: row.isAudioMessage,
    cache_has_attachments: Boolean(row.attachments?.length || attributes(row, "__kIMFileTransferGUIDAttributeName")[0]),
    item_type: row.itemType ?? 0,
    group_action_type: row.groupActionType,
    group_title: row.groupTitle,
    associated_message_type: type,
    associated_message_guid: row.associatedMessageGuid,
    // Only the start of the text is trusted: the rest quotes the target, which can hold a 👍 of its own.
    associated_message_emoji:
      type % 1000 === 6 ? (/^(?:Reacted|Removed) (\P{L}+?) (?:to|from) /u.exec(row.text ?? "")?.[1] ?? "emoji") : null,
    thread_originator_guid: row.threadOriginatorGuid,
    balloon_bundle_id: row.balloonBundleId,
    schedule_type: row.isFromMe && at > now + MINUTE ? SEND_LATER : 0,
  };
}

function associatedType(name: string): number {
  const index = (REACTIONS as readonly string[]).indexOf(name.replace(/^-/, ""));
  if (index >= 0) return (name.startsWith("-") ? 3000 : 2000) + index;
  return name === "sticker" ? 1000 : Number(name) || 0;
}

function attributes({ attributedBody }: Described, name: string): unknown[] {
  return (attributedBody?.[0]?.runs ?? []).flatMap((run) => run.attributes?.[name] ?? []);
}

/** The runs are not kept, so the codes that Messages marked are hidden here. */
function textOf(row: Described): string {
  const codes = attributes(row, "__kIMOneTimeCodeAttributeName")
    .flatMap((mark) => [Object(mark).displayCode, Object(mark).code])
    .filter((code) => typeof code === "string" && code !== "");
  const text = row.text || String(attributes(row, "IMAudioTranscription")[0] ?? "");
  return codes.reduce((masked: string, code) => masked.replaceAll(code, MASKED_CODE), text);
}
