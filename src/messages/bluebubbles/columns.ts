/** Turns the server's JSON back into the columns of chat.db. */
import bplist from "bplist-creator";
import { MINUTE } from "../../time";
import { toStamp } from "../apple-time";
import { REACTIONS } from "../message";
import { MASKED_CODE } from "../one-time-codes";
import type { Described, WireRun } from "./queries";

const SEND_LATER = 2;
const FILE = "__kIMFileTransferGUIDAttributeName";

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
  payload_data: "BLOB",
};

export type MessageColumns = Record<
  keyof typeof MESSAGE_COLUMNS,
  string | number | bigint | boolean | Buffer | null | undefined
>;

export function columnsOf(row: Described, now: number): MessageColumns {
  const { editedParts, editedContent } = row.messageSummaryInfo?.[0] ?? {};
  const kept = keptAfterUnsend(row);
  const runs = kept ?? row.attributedBody?.[0]?.runs ?? [];
  const text = textOf(row, kept);
  const revised = Boolean(kept || editedParts?.length || Object.keys(Object(editedContent)).length);
  const type = associatedType(String(row.associatedMessageType ?? 0));
  const at = row.dateCreated ?? 0;
  return {
    ROWID: row.originalROWID,
    guid: row.guid,
    text,
    subject: row.subject,
    // Whatever the server does not vouch for as iMessage is treated as forgeable.
    service: row.overIMessage ? "iMessage" : "SMS",
    date: toStamp(at),
    date_edited: row.dateEdited ? toStamp(row.dateEdited) : revised,
    date_retracted: kept?.length === 0,
    handle_id: row.handle?.originalROWID,
    other_handle: row.otherHandle,
    error: row.error ?? 0,
    is_from_me: row.isFromMe,
    is_sent: row.isFromMe && row.settled,
    is_read: row.isFromMe || row.settled,
    is_system_message: Boolean(row.isSystemMessage),
    is_auto_reply: row.isAutoReply,
    is_audio_message: row.isAudioMessage,
    cache_has_attachments: Boolean(row.attachments?.length || attributes(runs, FILE)[0]),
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
    payload_data: row.payload && archiveOf(row.payload),
  };
}

function associatedType(name: string): number {
  const index = REACTIONS.indexOf(name.replace(/^-/, ""));
  if (index >= 0) return (name.startsWith("-") ? 3000 : 2000) + index;
  return name === "sticker" ? 1000 : Number(name) || 0;
}

function attributes(runs: WireRun[], name: string): unknown[] {
  return runs.flatMap((run) => run.attributes?.[name] ?? []);
}

/** The runs of the parts that are left, if any part was unsent. The row can still hold the others. */
function keptAfterUnsend({ messageSummaryInfo, attributedBody, dateRetracted }: Described): WireRun[] | undefined {
  const gone = messageSummaryInfo?.[0]?.retractedParts;
  if (!gone?.length) return dateRetracted ? [] : undefined;
  const runs = attributedBody?.[0]?.runs ?? [];
  return runs.filter((run) => !gone.includes(run.attributes?.__kIMMessagePartAttributeName ?? 0));
}

export function isUnsentFile(row: Described, guid: string): boolean {
  const kept = keptAfterUnsend(row);
  return kept !== undefined && !attributes(kept, FILE).includes(guid);
}

/** The runs are not kept, so the codes that Messages marked are hidden here. */
function textOf(row: Described, kept?: WireRun[]): string {
  const body = row.attributedBody?.[0];
  const runs = kept ?? body?.runs ?? [];
  const left = kept?.map(({ range: [start, length] }) => body!.string.slice(start, start + length));
  const said = left?.join("").replaceAll("\ufffc", "").trim() ?? row.text;
  const text = said || String(attributes(runs, "IMAudioTranscription")[0] ?? "");
  return attributes(runs, "__kIMOneTimeCodeAttributeName")
    .flatMap((mark) => [Object(mark).displayCode, Object(mark).code])
    .filter((code) => typeof code === "string" && code !== "")
    .reduce((masked: string, code) => masked.replaceAll(code, MASKED_CODE), text);
}

/** A keyed archive again, with only its strings and the references that lead to them. */
function archiveOf({ $top, $objects }: { $top?: unknown; $objects?: unknown }): Buffer {
  const isKept = (value: unknown): boolean => typeof value === "string" || Number.isInteger(Object(value).UID);
  const pruned = (node: unknown): object =>
    Object.fromEntries(Object.entries(Object(node)).filter(([, value]) => [value].flat().every(isKept)));
  const objects = [$objects ?? []].flat().map((node) => (typeof node === "string" ? node : pruned(node)));
  try {
    return bplist({ $top: pruned($top), $objects: objects } as Parameters<typeof bplist>[0]);
  } catch {
    // The sender wrote it, and one odd message must not hold up all the others.
    return bplist({});
  }
}
