/** Decides what each person's message is: an answer, a command, part of one, or just a message. */
import { directKey } from "../addresses";
import { isShown, type Message } from "../messages/message";
import { looksLikeAnswer, takeAnswer } from "./answers";
import type { Conversation } from "./conversation";
import { authorOf, explainGate, prefixesFor, type Screening, screen } from "./gates";
import type { Disposition, Incoming } from "./inbox";
import { joinInstruction, knownNames, repliedTo, route } from "./routing";
import { DAEMON_VERBS } from "./verbs";

export function dispatch(conversation: Conversation, arrived: Incoming): Disposition {
  const { guard, post } = conversation;
  // An earlier message of the same poll may have paused or resumed.
  const current = guard.access();
  const incoming = { ...arrived, access: current.pause === arrived.access.pause ? arrived.access : current };
  const { message, chat } = incoming;
  const access = incoming.access.despitePhonePause();
  const drawn = isShown(message) && !message.event;
  const names = access.scope.may("command", chat) ? knownNames(conversation) : [];
  const screening = screen(access, message, chat, names, guard.now());
  const { command, gate, prefixed } = screening;

  // The link or dictation that follows a command must not be taken for the answer to some open question.
  if (gate && !prefixed && !pointsElsewhere(conversation, message) && joinInstruction(conversation, incoming))
    return { kind: "handled" };
  const answered = incoming.access.halt ? undefined : takeAnswer(conversation, incoming, screening);
  if (answered) return answered;
  if (!drawn) return { kind: message.event ? "plain" : "ignored" };
  if (gate) {
    if (prefixed) reject(conversation, { ...incoming, access }, screening);
    return { kind: "plain", gate, agent: addressee(conversation, incoming, screening) };
  }

  const { verb } = command;
  const paused = current.pause !== undefined && verb === "do";
  access.record(
    { tool: "command", chat: chat.guid, rule: verb, length: command.text.length },
    paused ? current.halt : undefined,
  );
  if (paused) post.say("reply", "Not delivered: imsgc is paused. Send “resume” as a command first.", chat);
  else if (verb === "do" || verb === "stop") route(conversation, incoming, command);
  else {
    const hint = command.text ? "\nTo give those words to an agent, put “do” before them." : "";
    post.say("reply", DAEMON_VERBS[verb](conversation, { ...incoming, access }, command) + hint, chat);
  }
  return { kind: "handled" };
}

function pointsElsewhere({ questions, attempts }: Conversation, { text, replyTo }: Message): boolean {
  const entry = replyTo && attempts.entryOf(replyTo);
  return (
    looksLikeAnswer(text) ||
    questions.open().some((question) => question.entry === entry || text.toLowerCase().includes(question.code))
  );
}

/** A reply, or a failed command that names an agent, is for that agent alone. */
function addressee(
  conversation: Conversation,
  { message }: Incoming,
  { command, prefixed }: Screening,
): number | undefined {
  const named = prefixed ? conversation.agents.present().find(({ name }) => name === command.mention) : undefined;
  const replied = repliedTo(conversation, message);
  return named?.id ?? (replied?.goneAt ? undefined : replied?.id);
}

/** Every failed command is recorded. A commander is told why, and a stranger nothing. */
function reject(
  { post, state, inbox }: Conversation,
  { message, chat, access, backfill }: Incoming,
  { gate, byCommander }: Screening,
): void {
  access.record({ tool: "command", chat: chat.guid, result: "refused", rule: access.halt?.rule ?? gate });
  state.setMeta("last_rejection", JSON.stringify({ gate, at: message.at, key: inbox.chatDigest(chat.key) }));
  if (!byCommander || backfill) return;
  const words = `Not run: ${explainGate(gate!, prefixesFor(access, chat))}.`;
  const answerable = gate !== "chat" && message.service === "iMessage";
  if (answerable && (chat.address || !authorOf(access, message).isOwner)) post.say("reply", words, chat);
  else if (authorOf(access, message).isOwner) post.say("reply", words);
  else {
    const direct = access.scope.directory.byKey
      .get(directKey(message.sender!))
      ?.find((one) => access.scope.may("command", one));
    if (direct && message.service === "iMessage") post.say("reply", words, direct);
  }
}
