/** Generates a seeded history shaped like a real one, and knows what is in it. */
import { attributedBody, plist } from "../../src/demo/archives";
import type { SimulatedMac } from "../../src/demo/mac";
import { toStamp } from "../../src/messages/apple-time";
import { DAY } from "../../src/time";

export const PLANTED = ["Zugzwang résumé", "東京タワー", "🦩"];
const PLANTED_EACH = 12;
const LETTERS = "eeeeeeetttttaaaaaooooiiiinnnnsssshhhrrrdddllcuumwfgypbvk";
const EXTRAS = ["😂", "café", "it’s", "naïve", "👍", "привет", "你好", "2027", "https://example.com/a"];

export function seeded(seed: number): () => number {
  let state = seed >>> 0;
  return () => {
    state = (state + 0x6d2b79f5) >>> 0;
    const mixed = Math.imul(state ^ (state >>> 15), state | 1);
    return (((mixed ^ (mixed + Math.imul(mixed ^ (mixed >>> 7), mixed | 61))) >>> 0) % 2 ** 32) / 2 ** 32;
  };
}

/** How a history differs from the usual one. */
export const SHAPES = {
  usual: {},
  "one-huge-chat": { inFirstChat: 0.95 },
  "many-chats": { chats: 10_000 },
  "long-texts": { words: 120 },
  cjk: { letters: Array.from({ length: 2500 }, (_, n) => String.fromCodePoint(0x4e00 + 7 * n)), words: 4 },
} as Record<string, { inFirstChat?: number; chats?: number; words?: number; letters?: string[] }>;

export interface History {
  chats: string[];
  /** Most frequent first. */
  words: string[];
}

export function generate(mac: SimulatedMac, size: number, seed: number, shape = SHAPES.usual!): History {
  const random = seeded(seed);
  const pick = <T>(list: ArrayLike<T>): T => list[Math.floor(random() * list.length)]!;
  const skewed = (count: number): number => Math.floor(count ** random()) - 1;
  const words = Array.from({ length: 30_000 }, (_, rank) =>
    Array.from({ length: 2 + Math.floor(Math.log10(rank + 1) + random() * 3) }, () =>
      pick(shape.letters ?? LETTERS),
    ).join(""),
  );
  const { messages: app } = mac;
  const chatCount = shape.chats ?? Math.min(1500, size / 20);
  const people = Array.from(
    { length: chatCount },
    (_, n) => `+1${300 + Math.floor(n / 100)}55501${String(n % 100).padStart(2, "0")}`,
  );
  for (const [n, person] of people.slice(0, 300).entries())
    mac.addContact(`${words[500 + n]} ${words[900 + n]}`, [person]);
  const chats = people.map((person, n) => {
    const members = n % 5 === 4 ? [person, pick(people.slice(0, n))] : [person];
    const guid = members.length > 1 ? app.group(`${words[100 + n]} crew`, members) : app.direct(person);
    return { guid, id: app.findChat(guid)!.id, handles: members.map((member) => app.handle(member)), last: "" };
  });
  const plantedAt = new Map(
    PLANTED.flatMap((text, kind) =>
      Array.from({ length: PLANTED_EACH }, (_, n) => [Math.floor((size * n) / PLANTED_EACH) + kind, text] as const),
    ),
  );
  const summary = plist({ ust: true, amc: 0 });
  const insert = app.db.prepare(
    `INSERT INTO message (guid, text, attributedBody, date, service, handle_id, is_from_me, is_sent, is_read, is_finished,
       message_summary_info, associated_message_guid, associated_message_type, cache_has_attachments, account, destination_caller_id)
     VALUES (?, ?, ?, ?, 'iMessage', ?, ?6, ?6, ?, 1, ?, ?, ?, ?, 'E:owner@example.com', 'owner@example.com')`,
  );
  const join = app.db.prepare("INSERT INTO chat_message_join VALUES (?, ?, ?)");
  const start = Date.now() - 3001 * DAY;
  app.db.run("PRAGMA cache_size = -500000");
  app.db.transaction(() => {
    for (let n = 0; n < size; n++) {
      const chat = chats[random() < (shape.inFirstChat ?? 0) ? 0 : skewed(chats.length + 1)]!;
      const planted = plantedAt.get(n);
      const said = Array.from({ length: 1 + Math.floor(-Math.log(1 - random()) * (shape.words ?? 8)) }, () =>
        random() < 0.012 ? pick(EXTRAS) : words[skewed(words.length)],
      );
      const kind = planted || !chat.last ? 1 : random();
      const [isTapback, isPhoto] = [kind < 0.06, kind >= 0.06 && kind < 0.1];
      const text = `${isPhoto ? "\ufffc" : ""}${said.join(" ")}${planted ? ` ${planted}` : ""}`;
      const [guid, fromMe, date] = [
        crypto.randomUUID().toUpperCase(),
        random() < 0.45,
        toStamp(start + (3000 * DAY * n) / size),
      ];
      const { lastInsertRowid: id } = insert.run(
        ...[guid, random() < 0.03 ? text : null, attributedBody([{ text }]), date, pick(chat.handles), Number(fromMe)],
        ...[
          Number(fromMe || n < size - 200),
          summary,
          isTapback ? `p:0/${chat.last}` : null,
          isTapback ? 2001 : 0,
          Number(isPhoto),
        ],
      );
      join.run(chat.id, id, date);
      if (!isTapback) chat.last = guid;
      if (!isPhoto) continue;
      const file = {
        guid: `at_0_${guid}`,
        original_guid: guid,
        transfer_name: `IMG_${n % 10_000}.HEIC`,
        mime_type: "image/heic",
      };
      app.insert("message_attachment_join", { message_id: id, attachment_id: app.insert("attachment", file) });
    }
  })();
  app.db.run("PRAGMA wal_checkpoint(TRUNCATE)");
  return { chats: chats.map(({ guid }) => guid), words };
}
