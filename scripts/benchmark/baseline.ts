/** The obvious SQL and a full decode, in process: it pays for no socket, MCP, policy or audit. */
import type { Database } from "bun:sqlite";
import { toStamp } from "../../src/messages/apple-time";
import { decodeAttributedBody } from "../../src/messages/typedstream";

type Row = { guid: string; text: string | null; attributedBody: Uint8Array; file: string };

const JOINED = `FROM message m JOIN chat_message_join j ON j.message_id = m.ROWID JOIN chat c ON c.ROWID = j.chat_id
  WHERE m.associated_message_type = 0`;
const IN_CHAT = `AND ROWID IN (SELECT message_id FROM chat_message_join
  WHERE chat_id = (SELECT ROWID FROM chat WHERE guid = ?))`;
const textOf = (row: Row): string => row.text ?? decodeAttributedBody(row.attributedBody).text;

export function baseline(db: Database) {
  return {
    chats: (): string[] =>
      db
        .query<Row, []>(
          "SELECT c.guid FROM chat c JOIN chat_message_join j ON j.chat_id = c.ROWID JOIN message m ON m.ROWID = j.message_id GROUP BY c.ROWID ORDER BY max(m.date) DESC LIMIT 20",
        )
        .all()
        .map(({ guid }) => guid),
    history: (chat: string, before = Number.POSITIVE_INFINITY): string[] =>
      db
        .query<Row, [string, bigint]>(
          `SELECT m.* ${JOINED} AND c.guid = ? AND +m.date < ? ORDER BY m.date DESC LIMIT 50`,
        )
        .all(chat, toStamp(before))
        .filter((row) => textOf(row) !== "")
        .map(({ guid }) => guid)
        .reverse(),
    /** Stops at the last match wanted, so a common word is cheap for it. */
    search(words: string[], { chat = "", limit = 20 } = {}): string[] {
      const found: string[] = [];
      using rows = db.prepare<Row, string[]>(
        `SELECT guid, text, attributedBody, CASE WHEN cache_has_attachments THEN (SELECT transfer_name FROM attachment
           WHERE ROWID = (SELECT attachment_id FROM message_attachment_join WHERE message_id = m.ROWID)) ELSE '' END AS file
         FROM message m WHERE associated_message_type = 0 ${chat && IN_CHAT} ORDER BY date DESC`,
      );
      for (const row of rows.iterate(...(chat ? [chat] : []))) {
        const text = `${textOf(row)} ${row.file}`
          .normalize("NFD")
          .replace(/[\u0300-\u036f]/g, "")
          .toLowerCase();
        if (words.every((word) => text.includes(word)) && found.push(row.guid) === limit) break;
      }
      return found;
    },
  };
}
