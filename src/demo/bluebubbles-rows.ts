/** Queries and serializes chat.db as a BlueBubbles 1.9 server does, leaving out what it leaves out. */
import type { Database, SQLQueryBindings } from "bun:sqlite";
import { parseBuffer } from "bplist-parser";
import { epochMsSql } from "../messages/apple-time";
import { decodeRevisions } from "../messages/payloads";
import { decodeAttributedBody } from "../messages/typedstream";
import { TAPBACKS } from "./messages-app";

// biome-ignore lint/suspicious/noExplicitAny: rows and JSON bodies, as loosely typed as the server's own
export type Loose = Record<string, any>;

export class Failure extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

function plistOrNull(bytes: Uint8Array): unknown {
  try {
    return parseBuffer(Buffer.from(bytes));
  } catch {
    return null;
  }
}

export class ServerRows {
  constructor(private readonly db: Database) {}

  all(sql: string, ...params: SQLQueryBindings[]): Loose[] {
    return this.db.query<Loose, SQLQueryBindings[]>(sql).all(...params);
  }

  chats(condition: string, ...params: SQLQueryBindings[]): Loose[] {
    const columns =
      "ROWID AS originalROWID, guid, style, chat_identifier AS chatIdentifier, display_name AS displayName";
    return this.all(`SELECT ${columns} FROM chat WHERE ${condition}`, ...params);
  }

  handles(condition: string, id: number): Loose[] {
    return this.all(`SELECT ROWID AS originalROWID, id AS address, service FROM handle WHERE ${condition}`, id);
  }

  attachments(condition: string, value: string | number): Loose[] {
    const columns = `ROWID AS originalROWID, guid, mime_type AS mimeType, transfer_name AS transferName,
      total_bytes AS totalBytes, transfer_state AS transferState, hide_attachment AS hidden`;
    return this.all(`SELECT ${columns} FROM attachment WHERE ${condition}`, value).map(({ hidden, ...file }) => ({
      ...file,
      hideAttachment: Boolean(hidden),
    }));
  }

  /** The page is cut in date order, whatever the statement says, and asking for chats hides rows that are in none. */
  query({ with: joins = [], where = [], limit = 100, offset = 0, sort = "DESC" }: Loose): [Loose[], total: number] {
    if (!Array.isArray(joins) || !(limit >= 1 && limit <= 1000)) throw new Failure(400, "The query is not valid.");
    const params: SQLQueryBindings[] = [];
    const conditions = where.map(({ statement, args }: Loose) =>
      statement.replace(/:(?:\.\.\.)?([\w.]+)/g, (_: string, name: string) => {
        const values = [args[name]].flat();
        params.push(...values);
        return values.map(() => "?").join();
      }),
    );
    if (joins.includes("chat"))
      conditions.push(
        "EXISTS (SELECT 1 FROM chat_message_join JOIN chat ON chat.ROWID = chat_id WHERE message_id = message.ROWID)",
      );
    const matching = `FROM message WHERE ${conditions.join(" AND ") || 1}`;
    const dates = `${epochMsSql("date")} AS created, ${epochMsSql("date_edited")} AS edited`;
    const order = `ORDER BY +date ${sort === "ASC" ? "ASC" : "DESC"}`;
    using page = this.db.prepare<Loose, SQLQueryBindings[]>(`SELECT *, ${dates} ${matching} ${order} LIMIT ? OFFSET ?`);
    using count = this.db.prepare<Loose, SQLQueryBindings[]>(`SELECT count(*) AS total ${matching}`);
    const rows = page.all(...params, limit, offset);
    return [rows.map((row) => this.message(row, joins)), count.get(...params)!.total];
  }

  byGuid(guid: string): Loose | undefined {
    return this.query({
      with: ["chat"],
      where: [{ statement: "message.guid = :wanted", args: { wanted: guid } }],
    })[0][0];
  }

  private message(row: Loose, joins: string[]): Loose {
    const body = row.attributedBody ? decodeAttributedBody(row.attributedBody) : undefined;
    const runs = body?.runs.map(({ start, length, attributes }) => ({ range: [start, length], attributes }));
    const revisions = row.message_summary_info ? decodeRevisions(row.message_summary_info) : undefined;
    // The real one makes a list of `editedContent` only when nothing but the first part was edited.
    const edits = revisions?.edited ? { editedParts: [0], editedContent: { 1: [{}] } } : {};
    const summary = { ...edits, retractedParts: revisions?.unsentParts };
    const type: number = row.associated_message_type;
    const name = type >= 2000 && type < 4000 && TAPBACKS[type % 1000];
    const linked = (table: string, column: string): string =>
      `ROWID IN (SELECT ${column} FROM ${table} WHERE message_id = ?)`;
    return {
      originalROWID: row.ROWID,
      guid: row.guid,
      text: (row.text || body?.text)?.replaceAll("\ufffc", "").trim() ?? null,
      attributedBody: body && joins.includes("attributedBody") ? [{ string: body.text, runs }] : null,
      messageSummaryInfo: revisions && joins.includes("messageSummaryInfo") ? [summary] : null,
      hasPayloadData: Boolean(row.payload_data),
      payloadData: row.payload_data && joins.includes("payloadData") ? plistOrNull(row.payload_data) : null,
      subject: row.subject,
      isFromMe: Boolean(row.is_from_me),
      handle: this.handles("ROWID = ?", row.handle_id)[0] ?? null,
      handleId: row.handle_id,
      otherHandle: row.other_handle,
      chats: joins.includes("chat") ? this.chats(linked("chat_message_join", "chat_id"), row.ROWID) : [],
      attachments: joins.includes("attachment")
        ? this.attachments(linked("message_attachment_join", "attachment_id"), row.ROWID)
        : [],
      dateCreated: row.created,
      dateEdited: row.date_edited ? row.edited : null,
      dateRetracted: null,
      error: row.error,
      isDelivered: Boolean(row.is_delivered),
      itemType: row.item_type,
      groupActionType: row.group_action_type,
      groupTitle: row.group_title,
      associatedMessageType: name
        ? `${type >= 3000 ? "-" : ""}${name}`
        : type === 1000
          ? "sticker"
          : type
            ? `${type}`
            : null,
      associatedMessageGuid: row.associated_message_guid,
      threadOriginatorGuid: row.thread_originator_guid,
      balloonBundleId: row.balloon_bundle_id,
      isAudioMessage: Boolean(row.is_audio_message),
      isAutoReply: Boolean(row.is_auto_reply),
      isSystemMessage: Boolean(row.is_system_message),
    };
  }
}
