/** What the policy is asked, and what it answers. Deciding reads nothing but these values. */

export type Capability = "read" | "mail" | "notify" | "send" | "react" | "ask" | "command" | "new_chat";
export type Transport = "stdio" | "http";

export interface ChatFacts {
  key: string;
  isOwner: boolean;
  /** For a direct chat: every address on the other party's contact cards. */
  related: string[];
  /** Folded: its name now, its former names, and its contact's names. */
  names: string[];
  /** The allowed names that are pinned to this chat. */
  pinnedAs: string[];
  /** The denied names and patterns that it once matched. */
  onceMatched: string[];
}

export interface Person {
  address: string;
  isOwner: boolean;
}

/** A rule has no say on a part that is absent, so a request can be put before all of it is known. */
export interface Request {
  now: number;
  capability?: Capability;
  /** Absent when the daemon acts for itself. */
  caller?: { client: string; transport: Transport; tool?: string };
  chat?: ChatFacts;
  outgoing?: Outgoing;
  command?: { sender: Person; words?: string[]; verb?: string };
  /** Someone answering a question or approving a draft. */
  approver?: Person;
  mail?: { folder?: string[]; body?: boolean };
  uiAutomation?: boolean;
  remotePermission?: boolean;
}

export interface Outgoing {
  sms?: boolean;
  /** The caller's own words, without markers. Absent for text that imsgc composed to fit. */
  text?: string;
  markers?: string[];
  /** Real paths, and the names that the recipient will see. */
  files?: { path: string; name: string }[];
  /** When earlier sends happened, oldest first. Absent for the daemon's replies, which have their own rate. */
  recent?: { chat: number[]; all: number[] };
  /** When the command that this answers was given. */
  commandAt?: number;
  /** Absent once approved. */
  unapproved?: { firstTime: boolean };
}

export interface Objection {
  reason: string;
  fix: string;
  /** Absent when waiting will not help. */
  retryAt?: number;
}

export type Refusal = Objection & { allowed: false; rule: string; layer: string };
export type Decision = { allowed: true } | Refusal;

export function writes({ capability }: Request): boolean {
  return capability !== undefined && !["read", "mail", "command"].includes(capability);
}
