/** Chats and messages as callers get them. A field that does not apply is left out, since every byte costs tokens. */
import type { Scope } from "../conversation/scope";
import type { Chat } from "../messages/directory";
import type { Attachment } from "../messages/message";
import type { Link } from "../messages/payloads";
import type { Bubble } from "../messages/transcript";
import { isoDate } from "../time";

/** About 20,000 tokens of JSON at its densest. */
const PAGE_BYTES = 40_000;
const MAX_TEXT_BYTES = 50_000;
const MAX_LISTED = 50;

export interface ChatView {
  guid: string;
  name: string;
  participants: { handle: string; name?: string }[];
  group?: true;
  /** It is a chat with the owner. */
  me?: true;
  sms?: true;
  lastDate?: string;
  unread?: number;
  /** The caller may write to it. */
  canSend?: true;
}

export interface MessageView {
  guid: string;
  date: string;
  text: string;
  handle: string;
  chatGuid?: string;
  chatName?: string;
  name?: string;
  fromMe?: true;
  replyTo?: string;
  reactions?: { reaction: string; handle: string; name?: string }[];
  attachments?: Pick<Attachment, "guid" | "name" | "type" | "bytes">[];
  edited?: true;
  unsent?: true | "partly";
  mentions?: string[];
  link?: Link;
  poll?: { option: string; votes: string[] }[];
  voice?: true;
  event?: true;
  scheduled?: true;
  sms?: true;
  failed?: true;
  damaged?: true;
  truncated?: true;
  gate?: string;
  instruction?: { verb: string; text: string };
}

export function chatView(scope: Scope, chat: Chat): ChatView {
  const { directory, store } = scope;
  return {
    guid: chat.guid,
    name: directory.nameOf(chat),
    participants: chat.members.map((handle) => ({ handle, name: directory.contactName(handle) })),
    group: !chat.address || undefined,
    me: scope.isOwner(chat) || undefined,
    sms: store.usesSms(chat) || undefined,
    canSend: scope.may("send", chat) || undefined,
  };
}

export function activeChatView(scope: Scope, chat: Chat): ChatView {
  const at = scope.store.recency.lastAt(chat);
  return {
    ...chatView(scope, chat),
    lastDate: at === undefined ? undefined : isoDate(at),
    unread: scope.store.unread().get(chat.id),
  };
}

/** `within` is the chat that the result already names. */
export function messageView({ directory }: Scope, bubble: Bubble, within?: Chat): MessageView {
  const chat = directory.byId.get(bubble.chatId);
  const who = (sender?: string) => ({ handle: sender ?? "me", name: sender && directory.contactName(sender) });
  const truncated = bubble.text.length > MAX_TEXT_BYTES / 3 && Buffer.byteLength(bubble.text) > MAX_TEXT_BYTES;
  const { reactions, attachments, poll, voters } = bubble;
  const { handle, name } = who(bubble.sender);
  return {
    guid: bubble.guid,
    date: isoDate(bubble.at),
    text: truncated ? Buffer.from(bubble.text).toString("utf8", 0, MAX_TEXT_BYTES) : bubble.text,
    handle,
    name,
    chatGuid: chat === within ? undefined : chat?.guid,
    chatName: within || !chat ? undefined : directory.nameOf(chat),
    fromMe: bubble.fromMe || undefined,
    replyTo: bubble.replyTo,
    reactions: reactions.length
      ? reactions.slice(-MAX_LISTED).map(({ reaction, sender }) => ({ reaction, ...who(sender) }))
      : undefined,
    attachments: attachments.length
      ? attachments.map(({ guid, name, type, bytes }) => ({ guid, name, type, bytes }))
      : undefined,
    edited: bubble.edited || undefined,
    unsent: bubble.unsent,
    mentions: bubble.mentions,
    link: bubble.link,
    poll: poll?.options.map(({ id, text }) => ({
      option: text,
      votes: (voters?.get(id) ?? []).map((voter) => who(voter).name ?? who(voter).handle),
    })),
    voice: bubble.voice || undefined,
    event: bubble.event || undefined,
    scheduled: bubble.scheduled || undefined,
    sms: (!within && /^(sms|rcs)/i.test(bubble.service)) || undefined,
    failed: (bubble.fromMe && bubble.delivery.error !== 0) || undefined,
    damaged: bubble.damaged || undefined,
    truncated: truncated || undefined,
  };
}

/** The leading items that fit in a model's result, and always the first. */
export function withinBudget<T>(items: T[], bytes = PAGE_BYTES): T[] {
  if (Buffer.byteLength(JSON.stringify(items)) <= bytes) return items;
  let used = 0;
  const over = items.findIndex((item) => {
    used += Buffer.byteLength(JSON.stringify(item)) + 1;
    return used > bytes;
  });
  return items.slice(0, Math.max(1, over < 0 ? items.length : over));
}

export const HALF_PAGE_BYTES = PAGE_BYTES / 2;
