/** The part of Apple's layouts that imsgc reads, with the indexes that its queries rely on. */

/** Written into every simulated database. The simulated daemon opens no other, so it cannot reach real data. */
export const SIMULATED_DATABASE_ID = 0x696d7367;

const zeroed = (names: string): string =>
  names
    .split(" ")
    .map((name) => `${name} INTEGER DEFAULT 0`)
    .join(", ");
const texts = (names: string): string =>
  names
    .split(" ")
    .map((name) => `${name} TEXT`)
    .join(", ");
const ROW = "ROWID INTEGER PRIMARY KEY AUTOINCREMENT";

export function chatSchema(macos: number): string {
  const since = (release: number, columns: string): string => (macos >= release ? `, ${columns}` : "");
  return `
    PRAGMA application_id = ${SIMULATED_DATABASE_ID};
    CREATE TABLE handle (${ROW}, id TEXT NOT NULL, service TEXT NOT NULL, ${texts("country uncanonicalized_id person_centric_id")}, UNIQUE (id, service));
    CREATE TABLE chat (${ROW}, guid TEXT UNIQUE NOT NULL, style INTEGER, properties BLOB, ${zeroed("is_archived is_filtered")},
      ${texts("chat_identifier service_name display_name group_id account_id account_login last_addressed_handle")});
    CREATE TABLE message (${ROW}, guid TEXT UNIQUE NOT NULL, text TEXT, attributedBody BLOB, date INTEGER,
      ${texts("subject service account destination_caller_id group_title associated_message_guid balloon_bundle_id")},
      ${zeroed("handle_id other_handle error is_from_me is_sent is_delivered is_read is_finished is_empty is_system_message")},
      ${zeroed("is_auto_reply is_audio_message cache_has_attachments item_type group_action_type associated_message_type")},
      payload_data BLOB, message_summary_info BLOB, ${texts("reply_to_guid thread_originator_guid thread_originator_part")},
      date_edited INTEGER, date_retracted INTEGER, part_count INTEGER
      ${since(15, `associated_message_emoji TEXT, ${zeroed("schedule_type schedule_state")}`)}
      ${since(27, zeroed("filter_action date_updated"))});
    CREATE TABLE attachment (${ROW}, guid TEXT UNIQUE NOT NULL, original_guid TEXT UNIQUE NOT NULL, user_info BLOB,
      ${texts("filename uti mime_type transfer_name")}, ${zeroed("total_bytes transfer_state is_sticker hide_attachment")});
    CREATE TABLE chat_handle_join (chat_id INTEGER, handle_id INTEGER, UNIQUE (chat_id, handle_id));
    CREATE TABLE chat_message_join (chat_id INTEGER, message_id INTEGER, message_date INTEGER DEFAULT 0, PRIMARY KEY (chat_id, message_id));
    CREATE TABLE message_attachment_join (message_id INTEGER, attachment_id INTEGER, UNIQUE (message_id, attachment_id));
    CREATE TABLE chat_recoverable_message_join (chat_id INTEGER, message_id INTEGER, delete_date INTEGER, PRIMARY KEY (chat_id, message_id));
    CREATE TABLE recoverable_message_part (chat_id INTEGER, message_id INTEGER, part_index INTEGER, delete_date INTEGER,
      part_text BLOB NOT NULL, PRIMARY KEY (chat_id, message_id, part_index));
    CREATE INDEX joins_by_date ON chat_message_join (chat_id, message_date, message_id);
    CREATE INDEX joins_by_message ON chat_message_join (message_id);
    CREATE INDEX attachments_by_id ON message_attachment_join (attachment_id);
    CREATE INDEX messages_by_date ON message (date);
    CREATE INDEX messages_by_handle ON message (handle_id, date);
    CREATE INDEX messages_by_target ON message (associated_message_guid) ${macos >= 26 ? "WHERE associated_message_guid IS NOT NULL" : ""};
    CREATE INDEX messages_by_read ON message (is_read, is_from_me, is_finished);`;
}

export const CONTACTS_SCHEMA = `
  PRAGMA application_id = ${SIMULATED_DATABASE_ID};
  CREATE TABLE IF NOT EXISTS ZABCDRECORD (Z_PK INTEGER PRIMARY KEY, Z_ENT INTEGER, ${texts("ZFIRSTNAME ZLASTNAME ZNICKNAME ZORGANIZATION")});
  CREATE TABLE IF NOT EXISTS ZABCDPHONENUMBER (Z_PK INTEGER PRIMARY KEY, ZOWNER INTEGER, ZFULLNUMBER TEXT);
  CREATE TABLE IF NOT EXISTS ZABCDEMAILADDRESS (Z_PK INTEGER PRIMARY KEY, ZOWNER INTEGER, ZADDRESS TEXT);`;
