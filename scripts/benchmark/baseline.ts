/** The obvious SQL and a full decode, in process: it pays for no socket, MCP, policy or audit. */
import type { Database } from "bun:sqlite";
import { decodeAttributedBody } from "../../src/messages/typedstream";

type Row = { guid: string; text: string | null; attributedBody: Uint8Array; file: string };

const JOINED = `FROM message m JOIN chat_message_join j ON j.message_id = m.ROWID JOIN chat c ON c.ROWID = j.chat_id
  WHERE m.associated_message_type = 0`;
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
    history: (chat: string): string[] =>
      db
        .query<Row, [string]>(`SELECT m.* ${JOINED} AND c.guid = ? ORDER BY m.date DESC LIMIT 50`)
        .all(chat)
        .filter((row) => textOf(row) !== "")
        .map(({ guid }) => guid)
        .reverse(),
    /** Stops at the twentieth match, so a common word is cheap for it. */
    search(words: string[]): string[] {
      const found: string[] = [];
      using rows = db.prepare<Row, []>(
        `SELECT guid, text, attributedBody, CASE WHEN cache_has_attachments THEN (SELECT transfer_name FROM attachment
           WHERE ROWID = (SELECT attachment_id FROM message_attachment_join WHERE message_id = m.ROWID)) ELSE '' END AS file
         FROM message m WHERE associated_message_type = 0 ORDER BY date DESC`,
      );
      for (const row of rows.iterate()) {
        const text = `${textOf(row)} ${row.file}`
          .normalize("NFD")
          .replace(/[\u0300-\u036f]/g, "")
          .toLowerCase();
        if (words.every((word) => text.includes(word)) && found.push(row.guid) === 20) break;
      }
      return found;
    },
  };
}
