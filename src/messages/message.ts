import type { Link, Payload } from "./payloads";

export interface Attachment {
  guid: string;
  /** Chosen by the sender. */
  name: string;
  type?: string;
  bytes: number;
  /** As chat.db has it, which may be anywhere or nowhere. */
  path?: string;
  failed: boolean;
}

/** In the order of their codes in chat.db, and of their keys in Messages' picker. */
export const TAPBACK_SYMBOLS: Record<string, string> = {
  love: "❤️",
  like: "👍",
  dislike: "👎",
  laugh: "😂",
  emphasize: "‼️",
  question: "❓",
};

export const REACTIONS = Object.keys(TAPBACK_SYMBOLS);

export interface Tapback {
  target: string;
  part: number;
  reaction: string;
  removed: boolean;
}

/** One row of chat.db, decoded. */
export interface Message {
  rowId: number;
  guid: string;
  /** Epoch milliseconds. */
  at: number;
  /** The date exactly as stored, which a JavaScript number would round. */
  stamp: bigint;
  /** Zero when the row is in no chat: deleted, or not joined yet. */
  chatId: number;
  fromMe: boolean;
  /** Absent when `fromMe`. */
  sender?: string;
  service: string;
  /** What a person sees, with one-time codes masked. */
  text: string;
  /** The same with less masked, for a verified command or answer. */
  typed: string;
  /** The body unmasked, for recognising a row. Never shown. */
  body: string;
  partCount: number;
  attachments: Attachment[];
  /** Its attachment rows have not all been written yet. */
  incomplete: boolean;
  replyTo?: string;
  mentions?: string[];
  edited: boolean;
  unsent?: true | "partly";
  damaged: boolean;
  /** Sent by a Focus, not by a person. */
  automatic: boolean;
  voice: boolean;
  scheduled: boolean;
  /** A change to the group rather than something said; `text` describes it. */
  event: boolean;
  link?: Link;
  poll?: Payload["poll"];
  /** Rows with one of these three belong to another message, and are folded into it. */
  tapback?: Tapback;
  vote?: { target: string; options: string[] };
  extendsPoll?: string;
  /** For an outgoing row. */
  delivery: { sent: boolean; error: number };
}

/** Whether the row is a bubble or line of its own in the Messages app. */
export function isShown(message: Message): boolean {
  if (message.tapback || message.vote || message.extendsPoll) return false;
  return Boolean(message.text || message.attachments.length || message.unsent || message.damaged || message.poll);
}

/** Everything in a message that search looks at. */
export function searchableText({ text, link, poll, attachments, event }: Message): string {
  if (event) return "";
  const options = poll?.options.map((option) => option.text) ?? [];
  return [text, link?.title, link?.summary, ...options, ...attachments.map(({ name }) => name)].join("\n");
}

export function oldestFirst(a: Pick<Message, "stamp" | "rowId">, b: Pick<Message, "stamp" | "rowId">): number {
  return a.stamp === b.stamp ? a.rowId - b.rowId : a.stamp < b.stamp ? -1 : 1;
}
