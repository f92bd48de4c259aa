import { z } from "zod";
import type { Access } from "../conversation/guard";
import type { Receipt } from "../conversation/post";
import { describeReaction, isAlreadySo, openQuestionProblem, targetProblem } from "../conversation/reactions";
import { resolveForWriting } from "../conversation/resolve";
import { ImsgcError, type Problem, problemOf } from "../errors";
import { NO_REACTIONS } from "../messages/applescript-sender";
import { NO_PRIVATE_API } from "../messages/bluebubbles/client";
import type { Chat } from "../messages/directory";
import { isShown, type Message, REACTIONS } from "../messages/message";
import { NOT_NEWEST, newestIncoming } from "../messages/window-sender";
import { messageNotFound } from "./history";
import { type Context, chatReference, shortText, tool } from "./tool";

function locate({ scope }: Access, reference: string, guid?: string): { write: Chat; message: Message } {
  const named = resolveForWriting(scope, reference);
  const chats = scope.readable.chats.filter(({ key }) => scope.isSameConversation(key, named.key));
  const wanted = guid ?? newestIncoming(scope.store, named);
  for (const message of scope.store.byGuid(wanted ?? "").filter(isShown)) {
    const chat = chats.find(({ id }) => id === message.chatId);
    if (chat) return { write: chat, message };
  }
  if (guid) throw messageNotFound();
  throw new ImsgcError("message_not_found", "That chat has no incoming message that you may read", {
    fix: "Name another chat, or a message by its `guid`.",
  });
}

/** Found out before anything is filed, so that the owner is never asked to approve what no route can do. */
async function routeProblem(chat: Chat, guid: string, context: Context): Promise<Problem | undefined> {
  const { backend, access, conversation } = context;
  const viaServer = await backend.hasPrivateApi().catch(problemOf);
  if (viaServer === true) return undefined;
  if (!backend.routeNames.includes("accessibility") || access.objection({ chat, uiAutomation: true }))
    return viaServer || (backend.client ? NO_PRIVATE_API : NO_REACTIONS);
  const { scope } = access;
  if (newestIncoming(scope.store, chat) !== guid) return NOT_NEWEST;
  return openQuestionProblem(scope, conversation.state, chat);
}

export const react = tool({
  name: "imessage_react",
  description: "Put a tapback on a person's message. Returns `status` as imessage_send does.",
  input: z.strictObject({
    chat: chatReference,
    reaction: z.enum(REACTIONS),
    guid: shortText.optional().describe("The message; by default the newest incoming one"),
    remove: z.boolean().default(false),
  }),
  capability: "react",
  offered: (access) => "bluebubbles.url" in access.rules.settings.raw || !access.objection({ uiAutomation: true }),
  target: ({ chat, guid }, access) => locate(access, chat, guid),
  async run({ reaction: name, remove }, { write: chat, message }, context): Promise<Receipt> {
    const { conversation, access, origin, call } = context;
    const { post, attempts } = conversation;
    const reaction = { name, target: message.guid, remove };
    // A question is known as one only once its row has been journalled.
    conversation.catchUp();
    const problem =
      targetProblem(access.scope, attempts, chat, message) ?? (await routeProblem(chat, message.guid, context));
    if (problem) {
      access.record({ chat: chat.guid }, problem);
      throw ImsgcError.from(problem);
    }
    if (isAlreadySo(access.scope, reaction, message)) {
      access.record({ chat: chat.guid, result: "repeated" });
      return { status: "sent", chatGuid: chat.guid, note: "The message already shows this, so nothing was changed." };
    }
    const text = describeReaction(access, chat, reaction, message);
    const entry = await post.submit({ kind: "reaction", origin, chat, text, reaction }, call);
    const receipt = await post.receipt(entry.id, call);
    const waits = receipt.status === "needs_approval";
    return waits ? { ...receipt, note: "Nothing was sent. It goes out when the owner approves." } : receipt;
  },
});
