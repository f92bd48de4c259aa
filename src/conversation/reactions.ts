/** What is particular to a reaction. The rest of its way is a letter's: policy, approval, outbox and audit. */
import type { Problem } from "../errors";
import type { Chat } from "../messages/directory";
import { type Message, oldestFirst, TAPBACK_SYMBOLS } from "../messages/message";
import type { Reaction } from "../messages/route";
import type { Attempts } from "./attempts";
import { fitted, isMarkedAsOurs, oneLine } from "./compose";
import type { Access } from "./guard";
import type { Scope } from "./scope";
import type { State } from "./state";

const QUOTED_LENGTH = 60;

/** For the owner's approval. It is never sent. */
export function describeReaction(access: Access, chat: Chat, { name, remove }: Reaction, target: Message): string {
  const quoted = oneLine(fitted(access, chat, target.text || "an attachment", 1000), QUOTED_LENGTH);
  return fitted(access, chat, `${remove ? "Remove the" : "React with"} ${TAPBACK_SYMBOLS[name]} on “${quoted}”`);
}

/** Whether this Mac's account already shows what the reaction asks for. */
export function isAlreadySo(scope: Scope, { name, remove }: Reaction, target: Message): boolean {
  const own = scope.store
    .associatedWith([target])
    .filter((row) => row.chatId === target.chatId && row.fromMe && !row.delivery.error);
  const latest = own.sort(oldestFirst).findLast((row) => row.tapback)?.tapback;
  return (latest?.reaction === name && !latest.removed) !== remove;
}

/** A 👍 from this Mac's account is the owner's yes, so no agent may put one on anything that imsgc sent. */
export function targetProblem(scope: Scope, attempts: Attempts, chat: Chat, target: Message): Problem | undefined {
  const marked = isMarkedAsOurs(scope, chat, target);
  if (marked || attempts.entryOf(target.guid) !== undefined) {
    return {
      code: "policy_denied",
      rule: "own_message",
      message: "Agents may not react to what imsgc sent: a reaction there answers a question or approves a draft",
      fix: "React to a person's message, and leave answering to the owner.",
    };
  }
  if (target.service === "iMessage" && !target.event && target.unsent !== true) return undefined;
  return {
    code: "reaction_unavailable",
    message: "Only an iMessage can take a reaction; this is an SMS, a group event or an unsent message",
    fix: "Send a short message instead.",
  };
}

/** The last look before the handover, which can come an hour after the request. */
export function lateProblem(scope: Scope, attempts: Attempts, chat: Chat, reaction: Reaction): Problem | undefined {
  const target = scope.store.byGuid(reaction.target).find(({ chatId }) => chatId === chat.id);
  if (target && !isAlreadySo(scope, reaction, target)) return targetProblem(scope, attempts, chat, target);
  return {
    code: "reaction_outdated",
    message: "The message has gone since, or already shows this",
    fix: "Read the chat again.",
  };
}

/** The window cannot be told which bubble to take, and must not be able to take a question's. */
export function openQuestionProblem(scope: Scope, state: State, chat: Chat): Problem | undefined {
  const open = state.all<{ chat: string }>("SELECT chat FROM questions WHERE status = 'open'");
  if (!open.some((question) => scope.isSameConversation(question.chat, chat.key))) return undefined;
  return {
    code: "policy_denied",
    rule: "open_question",
    message: "A question is open in that chat, and a reaction through the window could answer it",
    fix: "React after it has been answered.",
  };
}
