import { z } from "zod";
import type { Access } from "../conversation/guard";
import { plainText } from "../conversation/markdown";
import { noticeFor, OUTCOMES } from "../conversation/notices";
import { MAX_FILES } from "../conversation/outgoing-files";
import type { Receipt } from "../conversation/post";
import { ownersChat, resolveForWriting } from "../conversation/resolve";
import { invalidInput } from "../errors";
import type { Chat } from "../messages/directory";
import { loosely } from "../search/fold";
import { messageNotFound } from "./history";
import { chatReference, shortText, tool } from "./tool";

/** Far above any policy's limit, which gives the better error. */
export const sendableText = z
  .string()
  .max(100_000)
  .refine((text) => !text.includes("\0") && text.isWellFormed(), "must not hold a NUL or half of a surrogate pair");

export const sendInput = z.strictObject({
  message: sendableText.default(""),
  recipient: chatReference.optional(),
  files: z.array(shortText).max(MAX_FILES).optional().describe("Paths within the owner's allowed folders"),
  replyTo: shortText.optional().describe("A message guid: answer in its chat"),
  token: shortText.optional().describe("From needs_approval: only reports on that draft"),
  idempotencyKey: shortText.optional().describe("A repeat with the same key sends nothing more"),
});

export function recipientOf({ recipient, replyTo }: z.infer<typeof sendInput>, { scope }: Access): Chat {
  if (!replyTo) return resolveForWriting(scope, recipient ?? "me");
  const [chat] = scope.store.byGuid(replyTo).flatMap(({ chatId }) => scope.readableChat(chatId) ?? []);
  if (!chat) throw messageNotFound();
  const named = recipient === undefined ? chat : resolveForWriting(scope, recipient);
  if (scope.isSameConversation(named.key, chat.key)) return named;
  throw invalidInput("`replyTo` is in another chat than `recipient`", "Give only one of them.");
}

export function wordsOf({ message, files }: z.infer<typeof sendInput>): string {
  const text = plainText(message);
  if (loosely(text) !== "") return text;
  if (files?.length) return "";
  throw invalidInput("There is nothing to send", "Give `message`, `files` or both.");
}

export const send = tool({
  name: "imessage_send",
  description:
    "Send plain text or files to one chat; by default to the owner. Returns `status`: sent, pending, failed, unknown or needs_approval. Never resend a pending or unknown one.",
  input: sendInput,
  capability: "send",
  target: (input, access) => ({ write: recipientOf(input, access) }),
  async run(input, { write: chat }, { conversation: { post, store }, origin, call }): Promise<Receipt> {
    const { files, token, idempotencyKey } = input;
    // A thread cannot reach into another of the owner's chats.
    const replyTo = store.byGuid(input.replyTo ?? "").find(({ chatId }) => chatId === chat.id)?.guid;
    const entry = await post.submit(
      { kind: "message", origin, chat, text: wordsOf(input), files, replyTo, token, idempotencyKey },
      call,
    );
    const receipt = await post.receipt(entry.id, call);
    const unthreaded = input.replyTo && receipt.status === "sent" && !store.byGuid(receipt.guid ?? "")[0]?.replyTo;
    return unthreaded
      ? { ...receipt, note: "Sent as an ordinary message: macOS offers no way to reply inline." }
      : receipt;
  },
});

export const notify = tool({
  name: "imessage_notify",
  description:
    "Tell the owner that a job is done, has failed or needs input. In quiet hours it is held and delivered later.",
  input: z.strictObject({
    outcome: z.enum(OUTCOMES),
    task: z.string().max(100_000).describe("A few words"),
    detail: z.string().max(100_000).optional(),
  }),
  capability: "notify",
  target: (_input, { scope }) => ({ write: ownersChat(scope) }),
  async run(notice, { write: chat }, { conversation: { post }, access, call }): Promise<Receipt> {
    const entry = await post.submit(noticeFor(access, chat, notice), call);
    return post.receipt(entry.id, call);
  },
});
