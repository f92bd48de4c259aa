import { z } from "zod";
import { STOPPED } from "../conversation/agents";
import { anyGuise } from "../conversation/gates";
import type { Access } from "../conversation/guard";
import type { Question } from "../conversation/questions";
import { chatNotFound, resolveForWriting } from "../conversation/resolve";
import { ImsgcError, invalidInput } from "../errors";
import type { Chat } from "../messages/directory";
import { foldName, loosely } from "../search/fold";
import { DAY, HOUR, isoDate, SECOND } from "../time";
import { sendableText } from "./send";
import { type Context, chatReference, shortText, tool } from "./tool";

const MAX_OPTIONS = 20;

export interface Asked {
  id: string;
  status: "answered" | "waiting" | "expired";
  answer?: string;
  deadline?: string;
  note?: string;
}

/** A question that nobody there may answer would only ever expire. */
function requireApprover(access: Access, chat: Chat): void {
  if (!chat.address) return;
  const person = { address: chat.address, isOwner: access.scope.isOwner(chat) };
  if (anyGuise(access, person, (approver) => !access.objection({ chat, approver }))) return;
  throw new ImsgcError("policy_denied", "Only approvers can answer a question, and that person is not one", {
    rule: "approval.approvers",
    fix: "Ask with imessage_send, and read the reply with imessage_receive and `chatGuid`.",
  });
}

function report({ conversation }: Context, question: Question, call: string): Asked {
  const { code: id, status, answer, deadline } = question;
  const entry = conversation.outbox.get(question.entry!);
  if (status === "answered" && answer !== null) {
    conversation.questions.markCollected(id, call);
    return { id, status, answer };
  }
  if (status === "cancelled" && entry?.problem) throw ImsgcError.from(entry.problem);
  if (status !== "open") return { id, status: "expired", note: "No answer came. That is neither a yes nor a no." };
  const why = {
    held: `It is held until ${isoDate(entry.dueAt ?? 0)}. `,
    needs_approval: "It waits for the owner's approval before it is sent. ",
    unknown: "Messages has not confirmed that it was sent. ",
  }[entry.status as string];
  return {
    id,
    status: "waiting",
    deadline: deadline ? isoDate(deadline) : undefined,
    note: `${why ?? ""}Call again with \`id\` to keep waiting.`,
  };
}

export const ask = tool({
  name: "imessage_ask",
  description:
    'Ask the owner by text and wait for the answer: "yes", "no", one of `options`, or their own words. If `status` is waiting, call again with only `id`. Expired means no answer, never consent.',
  input: z.strictObject({
    question: sendableText.optional(),
    options: z.array(sendableText.max(200)).min(2).max(MAX_OPTIONS).optional(),
    chat: chatReference.optional(),
    waitMs: z
      .number()
      .min(0)
      .max(HOUR)
      .default(50 * SECOND),
    deadlineMs: z.number().min(1).max(DAY).optional().describe("How long it stays open; 30 minutes by default"),
    id: shortText.optional(),
  }),
  capability: "ask",
  target({ id, chat }, { scope, origin }, { conversation }) {
    if (!id) return { write: resolveForWriting(scope, chat ?? "me") };
    const chats = scope.directory.byKey.get(conversation.questions.own(id, origin!).chat);
    if (!chats?.[0] || !scope.sees(chats[0])) throw chatNotFound();
    return { write: chats[0] };
  },
  async run({ id, question, options, deadlineMs, waitMs }, { write: chat }, context): Promise<Asked> {
    const { conversation, access, origin, call } = context;
    const { questions, guard, agents, bell } = conversation;
    if (!id && !loosely(question ?? ""))
      throw invalidInput("There is no question", "Give `question`, or the `id` of an earlier one.");
    if (options && new Set(options.map(foldName).filter(Boolean)).size < options.length) {
      throw invalidInput("The options are not all different, or one is empty", "Give each option its own words.");
    }
    conversation.giveBack(call.id);
    if (id) access.record({ chat: chat.guid });
    else requireApprover(access, chat);
    const { code } = id
      ? questions.own(id, origin)
      : await questions.ask({ origin, chat, question: question!, options, deadlineMs }, call);
    const current = (): Question => {
      guard.access(origin).require({ capability: "ask", chat });
      if (agents.get(origin.agent)?.stopped) throw ImsgcError.from(STOPPED);
      return questions.get(code)!;
    };
    const closed = await bell.until(() => [current()].find(({ status }) => status !== "open"), waitMs, call.signal);
    return report(context, closed ?? current(), call.id);
  },
});
