/** Gets each command to exactly one agent, or tells its sender why not. */
import type { Chat } from "../messages/directory";
import { isShown, type Message } from "../messages/message";
import { SECOND } from "../time";
import { type Agent, originOf, STOPPED } from "./agents";
import { ANY_AGENT, type Command } from "./command-syntax";
import { oneLine } from "./compose";
import type { Conversation } from "./conversation";
import { explainGate, FRESH_MS, prefixesFor, screen } from "./gates";
import type { Incoming } from "./inbox";
import { EMPTY_WAIT_MS, GATHER_MS, type Instruction } from "./instructions";

const QUOTED_LENGTH = 80;
const EVERY_AGENT = "all";
/** How far apart the rows of one message can be dated. */
const SAME_MESSAGE_MS = 2 * SECOND;

export interface Order {
  message: Message;
  /** The other rows of the same message. */
  parts: Message[];
  instruction: { verb: "do"; text: string };
}

export function knownNames({ agents }: Conversation): string[] {
  return [...agents.present(), ...agents.recentlyGone()].map(({ name }) => name);
}

/** The agent whose message, or whose question, this one replies to. */
export function repliedTo(
  { attempts, outbox, agents, instructions, questions }: Conversation,
  message: Message,
): Agent | undefined {
  if (!message.replyTo) return undefined;
  const entry = attempts.entryOf(message.replyTo);
  if (entry === undefined) return agents.get(instructions.get(message.replyTo)?.agent);
  return agents.get(outbox.get(entry).origin?.agent ?? questions.where("entry = ?", entry)[0]?.agent);
}

/** Under the agent's own rules, which a project or client layer can make narrower than the daemon's. */
function screenFor(conversation: Conversation, agent: Agent, message: Message, chat: Chat) {
  const access = conversation.guard.access(originOf(agent));
  return { access, ...screen(access, message, chat, knownNames(conversation), message.at) };
}

export function route(conversation: Conversation, { message, chat }: Incoming, command: Command): void {
  const { agents, instructions, questions, post, guard } = conversation;
  const verb = command.verb === "stop" ? "stop" : "do";
  const present = agents.present();
  const name = command.mention === ANY_AGENT ? undefined : command.mention;
  if (verb === "stop" && name === EVERY_AGENT && chat.address) return stop(conversation, present, chat);
  const named = name
    ? [...present, ...agents.recentlyGone()].find((agent) => agent.name === name)
    : repliedTo(conversation, message);
  // Stopping only narrows, so no project's layer can opt out of it.
  const candidates = named
    ? [named]
    : present.filter((agent) => verb === "stop" || !screenFor(conversation, agent, message, chat).gate);
  const here = chat.address && present.length ? ` Here: ${present.map((agent) => agent.name).join(", ")}.` : "";
  const refuse = (why: string): void => void post.say("reply", `Not delivered: ${why}`, chat);
  if (name && !named) return refuse(`no agent is called ${oneLine(name, 32)}.${here}`);
  if (candidates.length === 0 && (present.length > 0 || verb === "stop" || agents.recentlyGone().length === 0)) {
    return refuse(present.length ? "no running agent's rules accept that command." : "no agent is running.");
  }
  if (candidates.length > 1 && !chat.address) return refuse("several agents are running, so name one.");
  if (candidates.length === 1 && verb === "stop") return stop(conversation, candidates, chat);

  const empty = verb === "do" && !command.text && message.attachments.length === 0;
  const earlier = verb === "do" ? takeEarlierParts(conversation, message, chat) : [];
  const readyAt = guard.now() + (empty && earlier.length === 0 ? EMPTY_WAIT_MS : GATHER_MS);
  const status = candidates.length > 1 ? "asking" : "waiting";
  instructions.add(
    message,
    chat,
    { verb, status, readyAt, agent: status === "waiting" ? candidates[0]?.id : undefined },
    earlier,
  );
  conversation.lookAgainIn(GATHER_MS);
  if (status === "waiting") return;
  const options = [...candidates.map((agent) => agent.name), ...(verb === "stop" ? [EVERY_AGENT] : [])];
  const text = verb === "stop" ? "Stop which agent?" : `Which agent should do “${oneLine(command.text, 40)}”?`;
  questions.prompt({
    kind: "route",
    text,
    gist: "which agent?",
    subject: message.guid,
    deadline: message.at + FRESH_MS,
    options,
    chat,
  });
}

/** The owner has said which agent a command is for. */
export function routeByAnswer(conversation: Conversation, guid: string, name: string | undefined, chat: Chat): void {
  const { agents, instructions, post } = conversation;
  const instruction = instructions.get(guid);
  if (instruction?.status !== "asking") return;
  const chosen = [...agents.present(), ...agents.recentlyGone()].filter(
    (agent) => agent.name === name || (name === EVERY_AGENT && !agent.goneAt),
  );
  const deliver = instruction.verb === "do" && chosen[0];
  instructions.update(guid, deliver ? { status: "waiting", agent: deliver.id } : { status: "dropped" });
  if (chosen.length === 0) post.say("reply", "That command was dropped.", chat);
  else if (instruction.verb === "stop") stop(conversation, chosen, chat);
}

/** Cancels everything that the agents wait for, and refuses their sends until their next command. */
function stop(
  { agents, instructions, questions, outbox, courier, post, bell }: Conversation,
  targets: Agent[],
  chat: Chat,
): void {
  for (const target of targets) {
    const { id, worker, turnAt } = target;
    // A halted or interrupted agent reports no end of its turn.
    agents.update(id, { stopped: 1, turnAt: worker ? turnAt : null });
    for (const { guid } of instructions.where("status = 'waiting' AND agent = ?", id))
      instructions.update(guid, { status: "dropped" });
    instructions.markAnswered(instructions.unanswered(target));
    for (const draft of outbox.withStatus("needs_approval"))
      if (draft.origin?.agent === id) courier.conclude(draft, "failed", STOPPED);
    for (const question of questions.where("status = 'open' AND agent = ?", id)) questions.close(question, "cancelled");
  }
  bell.ring();
  const names = targets.map(({ name }) => name).join(", ");
  post.say(
    "reply",
    names ? `Stopped ${names}: no more messages until your next command.` : "No agent is running.",
    chat,
  );
}

function isMedia(message: Message): boolean {
  return message.voice || /^https?:\S+$/.test(message.text) || (!message.text && message.attachments.length > 0);
}

function sameAuthor(a: Message, b: Message, inOwnersChat: boolean): boolean {
  return (inOwnersChat || a.sender === b.sender) && b.service === "iMessage";
}

/** A photo or a link can be written before the words that go with it. */
function takeEarlierParts({ store, state, inbox, guard }: Conversation, message: Message, chat: Chat): string[] {
  const span = { from: message.at - SAME_MESSAGE_MS, to: message.at + SAME_MESSAGE_MS };
  const withOwner = guard.access().scope.isOwner(chat);
  const parts = store
    .rows([chat], "newer", span, 20)
    .filter((row) => isMedia(row) && sameAuthor(message, row, withOwner) && inbox.arrival(row.guid)?.kind === "plain");
  for (const { guid } of parts) state.run("UPDATE arrivals SET kind = 'handled' WHERE guid = ?", guid);
  return parts.map(({ guid }) => guid);
}

/** Adds a row to the instruction that it was sent with, if there is one. */
export function joinInstruction(conversation: Conversation, { message, chat, access }: Incoming): boolean {
  const { instructions, store, guard } = conversation;
  const withOwner = access.scope.isOwner(chat);
  const instruction = instructions.undelivered().findLast((one) => access.scope.isSameConversation(one.chat, chat.key));
  if (instruction?.verb !== "do" || !isShown(message) || message.event) return false;
  const parts: string[] = JSON.parse(instruction.parts);
  const [first] = store.byGuid(instruction.guid);
  const [last = first] = store.byGuid(parts.at(-1) ?? "");
  if (!first || !last || !sameAuthor(first, message, withOwner)) return false;
  const awaited = instruction.readyAt - guard.now() > GATHER_MS && message.at >= first.at;
  // Messages splits text only around a link or a file.
  const split =
    Math.abs(message.at - last.at) <= SAME_MESSAGE_MS &&
    (isMedia(message) || (last !== first && isMedia(last) && last.at >= first.at));
  if (!awaited && !split) return false;
  instructions.update(instruction.guid, {
    parts: JSON.stringify([...parts, message.guid]),
    readyAt: Math.min(instruction.readyAt, guard.now() + GATHER_MS),
  });
  conversation.lookAgainIn(GATHER_MS);
  return true;
}

export function chatOf({ guard }: Conversation, key: string): Chat | undefined {
  const { scope } = guard.access();
  const chats = scope.directory.byKey.get(key);
  return chats?.find((chat) => chats.length === 1 || !scope.store.usesSms(chat));
}

/** The command as it now stands in chat.db, or why it can no longer be given to this agent. */
export function readOrder(conversation: Conversation, instruction: Instruction, agent: Agent): Order | string {
  const { store, guard } = conversation;
  const { directory } = guard.access().scope;
  const inChat = (guid: string): Message[] =>
    store
      .byGuid(guid)
      .filter(({ chatId }) => directory.byId.has(chatId))
      .slice(0, 1);
  const [message] = inChat(instruction.guid);
  if (!message || message.unsent) return "it was deleted or unsent";
  const chat = directory.byId.get(message.chatId)!;
  const { gate, command, access } = screenFor(conversation, agent, message, chat);
  if (gate) return explainGate(gate, prefixesFor(access, chat));
  const parts = (JSON.parse(instruction.parts) as string[])
    .flatMap(inChat)
    .filter((part) => !part.edited && access.scope.readableChat(part.chatId));
  const text = [command.text, ...parts.map((part) => part.typed).filter((more) => !command.text.includes(more))]
    .filter(Boolean)
    .join("\n");
  if (!text && ![message, ...parts].some(({ attachments }) => attachments.length)) return "it did not say what to do";
  return { message, parts, instruction: { verb: "do", text } };
}

/** Hands over the agent's ready instructions. Each is taken once, whichever way the agent asks. */
export function takeInstructions(conversation: Conversation, agent: Agent, call: string, limit: number): Order[] {
  const { instructions, agents, guard } = conversation;
  const now = guard.now();
  const waiting = instructions.where(
    "status = 'waiting' AND (agent = ? OR agent IS NULL AND at > ?) AND expiresAt > ? ORDER BY at",
    agent.id,
    agent.since,
    now,
  );
  const orders: Order[] = [];
  for (const instruction of waiting) {
    if (instruction.readyAt > now || orders.length >= limit) continue;
    const order = readOrder(conversation, instruction, agent);
    if (typeof order === "string") {
      if (instruction.agent)
        tell(conversation, instruction, { status: "dropped" }, `Not delivered to ${agent.name}: ${order}.`);
      continue;
    }
    guard
      .access(originOf(agent, "command"))
      .record({ chat: chatOf(conversation, instruction.chat)?.guid, result: "delivered" });
    instructions.update(instruction.guid, { status: "taken", agent: agent.id, takenAt: now, call, answered: 0 });
    agents.update(agent.id, { stopped: 0 });
    orders.push(order);
  }
  return orders;
}

/**
 * Changes an instruction and tells its chat in one step, so that a crash cannot do only one. While too many replies
 * wait, it does neither, and is tried again.
 */
export function tell(
  conversation: Conversation,
  instruction: Instruction,
  changes: Partial<Instruction>,
  words: string,
): void {
  const { state, store, post, instructions } = conversation;
  const chat = chatOf(conversation, instruction.chat);
  // Word of a command's end comes minutes later, when it could mean several. A group may have new members by then.
  const quotes = !changes.told && chat?.address;
  const command = quotes && store.byGuid(instruction.guid).find(({ chatId }) => chatId)?.text;
  const text = command ? `${words}\n> ${oneLine(command, QUOTED_LENGTH)}` : words;
  state.transaction(() => {
    if (!chat || post.say("reply", text, chat)) instructions.update(instruction.guid, changes);
  });
}
