import { type Problem, problemOf } from "../errors";
import type { Chat } from "../messages/directory";
import type { Capability, Outgoing } from "../policy/request";
import { approvalMode } from "../policy/sending-fields";
import { isoDate, MINUTE } from "../time";
import { type Agents, STOPPED } from "./agents";
import type { Attempts } from "./attempts";
import { fitted, lengthLimit, markersFor, masked, pieces } from "./compose";
import type { Access, Guard } from "./guard";
import { loopProblem } from "./loops";
import type { Envelope, Kind, Outbox } from "./outbox";
import { chatNotFound, newConversation } from "./resolve";
import type { State } from "./state";

const REPLIES_PER_MINUTE = 12;
const CAPABILITY: Record<Kind, Capability> = {
  message: "send",
  question: "ask",
  notice: "notify",
  prompt: "send",
  reply: "send",
  reaction: "react",
};

export interface Cleared {
  chat: Chat;
  sms: boolean;
  /** Exactly what Messages is given. */
  texts: string[];
  /** Members who joined after the last send here, or after the owner saw this one. */
  newcomers: string[];
}

export type Verdict = { access: Access } & (({ problem?: undefined } & Cleared) | { problem: Problem });

export function needsApproval(problem?: Problem): boolean {
  return problem?.rule === approvalMode.key;
}

/** Judges a letter by the rules as they are now. It sends and files nothing, so it runs again at every step. */
export class Clearance {
  constructor(
    private readonly guard: Guard,
    private readonly state: State,
    private readonly outbox: Outbox,
    private readonly attempts: Attempts,
    private readonly agents: Agents,
  ) {}

  judge(envelope: Envelope): Verdict {
    const plain = this.guard.access(envelope.origin);
    const access = envelope.kind === "reply" ? plain.despitePhonePause() : plain;
    try {
      access.require({ capability: CAPABILITY[envelope.kind] });
      return { access, ...this.examine(access, envelope) };
    } catch (error) {
      return { access, problem: problemOf(error) };
    }
  }

  /** Remembers who could see a send, and whether the owner has approved one there. */
  recordRoster(chat: Pick<Chat, "key" | "members">, approved: boolean): void {
    this.state.run(
      "REPLACE INTO rosters (chat, members, approved) VALUES (?1, ?2, max(?3, ifnull((SELECT approved FROM rosters WHERE chat = ?1), 0)))",
      chat.key,
      JSON.stringify(chat.members),
      Number(approved),
    );
  }

  private examine(access: Access, envelope: Envelope): Cleared | { problem: Problem } {
    const { kind, origin, letter, approved } = envelope;
    const { scope } = access;
    const chats = scope.directory.byKey.get(envelope.chat) ?? [];
    const chat =
      chats.find(({ guid }) => guid === envelope.chatGuid) ?? chats[0] ?? newConversation(envelope.chat.slice(2));
    if (chat.key !== envelope.chat || (!chat.id && scope.isOwner(chat))) throw chatNotFound();
    if (this.agents.get(origin?.agent)?.stopped) return { problem: STOPPED };

    const roster = this.state.one<{ members: string; approved: number }>(
      "SELECT * FROM rosters WHERE chat = ?",
      chat.key,
    );
    const seen: string[] = approved || !roster ? letter.members : JSON.parse(roster.members);
    const newcomers = chat.members.filter((member) => !seen.includes(member));
    const ownWords = kind === "message" || kind === "question" || kind === "reaction";
    const markers = markersFor(access, this.guard.access(), chat);
    const text = markers.reduce(
      (rest, marker) => (rest.startsWith(marker) ? rest.slice(marker.length) : rest),
      letter.text,
    );
    // One text that the owner's phone sent as SMS, for want of data, must not cut the owner off.
    const sms = chat.id !== 0 && scope.store.usesSms(chat) && !(scope.isOwner(chat) && scope.store.hasIMessage(chat));
    const outgoing: Outgoing = {
      sms,
      markers,
      text: ownWords ? text : undefined,
      files: letter.files,
      ...this.timing(envelope),
      unapproved: ownWords && !approved ? { firstTime: !roster?.approved || newcomers.length > 0 } : undefined,
    };
    const problem =
      access.objection({ capability: chat.id ? CAPABILITY[kind] : "new_chat", chat, outgoing }) ??
      (kind === "reply" ? this.replyRateProblem() : undefined) ??
      (kind === "message" ? loopProblem(scope, this.attempts, chat, this.guard.now()) : undefined) ??
      (ownWords ? this.quotedCodeProblem(text) : undefined);
    if (problem) return { problem };

    const label = letter.label ? `${masked(access, chat, letter.label)}: ` : "";
    // A prompt is approved for what it shows, so it is split instead of shortened.
    const bodies = ownWords
      ? [text]
      : kind === "prompt"
        ? pieces(masked(access, chat, text), lengthLimit(access, chat))
        : [fitted(access, chat, text)];
    const texts = bodies.filter(Boolean).map((body) => markers.join("") + label + body);
    if (letter.footer) texts[texts.length - 1] += `\n${letter.footer}`;
    return { chat, sms, texts, newcomers: ownWords ? newcomers : [] };
  }

  private timing({ kind, origin, chat, letter }: Envelope): Pick<Outgoing, "recent" | "commandAt"> {
    if (kind === "reply") return { commandAt: this.guard.now() };
    const sends = this.outbox.recentSends(false);
    const times = (list: typeof sends): number[] => list.map(({ at }) => at);
    const { scope } = this.guard.access();
    const same = (key: string): boolean => scope.isSameConversation(key, chat);
    const command = this.state.one<{ at: number; chat: string }>(
      "SELECT at, chat FROM instructions WHERE agent = ? AND status = 'taken' ORDER BY takenAt DESC LIMIT 1",
      origin?.agent ?? letter.agent,
    );
    return {
      recent: { all: times(sends), chat: times(sends.filter((send) => same(send.chat))) },
      commandAt: command && (kind === "prompt" || same(command.chat)) ? command.at : undefined,
    };
  }

  private replyRateProblem(): Problem | undefined {
    const retryAt = (this.outbox.recentSends(true).at(-REPLIES_PER_MINUTE)?.at ?? 0) + MINUTE;
    if (retryAt <= this.guard.now()) return undefined;
    return {
      code: "policy_denied",
      rule: "reply_rate",
      message: "Too many replies",
      fix: "Wait.",
      retryAt: isoDate(retryAt),
    };
  }

  /** An agent can read a prompt's code, and must not be able to ask for it under another pretext. */
  private quotedCodeProblem(text: string): Problem | undefined {
    const open = this.state.all<{ code: string }>(
      "SELECT code FROM questions WHERE status = 'open' AND kind IN ('draft', 'permission')",
    );
    if (!open.some(({ code }) => text.toLowerCase().includes(code))) return undefined;
    return {
      code: "policy_denied",
      rule: "approval_code",
      message: "The text quotes the code of an open approval",
      fix: "Leave the code out. The owner already has the prompt.",
    };
  }
}
