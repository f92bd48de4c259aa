import { z } from "zod";
import type { Conversation } from "../conversation/conversation";
import type { Access, Origin } from "../conversation/guard";
import type { Call } from "../conversation/post";
import type { System } from "../macos/system";
import type { Mail } from "../mail/mail";
import type { Backend } from "../messages/backend";
import type { Chat } from "../messages/directory";
import type { MessageIndex } from "../messages/message-index";
import type { Capability } from "../policy/request";
import { parseDate } from "../time";
import type { MailTarget } from "./mail-scope";

export interface Services {
  conversation: Conversation;
  backend: Backend;
  index: MessageIndex;
  system: System;
  /** Loaded on first use. */
  mail(): Promise<Mail>;
}

export interface Context extends Services {
  access: Access;
  origin: Origin;
  call: Call;
}

/**
 * What a call is about. Chats to read are checked and audited before `run`. A recipient is checked there too, and
 * audited by the outbox, which decides last and knows the text. Mail's folders are checked as they are resolved.
 */
export type Target = { read: Chat[] | "all readable" } | { write: Chat } | MailTarget | { nothing: true };

export interface Tool<Input = unknown, T extends Target = Target> {
  name: string;
  description: string;
  input: z.ZodType<Input>;
  capability: Capability | "none";
  /** False leaves it out of the list, where no call of it could succeed. */
  offered?(access: Access): boolean;
  target(input: Input, access: Access, services: Services): T | Promise<T>;
  run(input: Input, target: T, context: Context): object | Promise<object>;
}

export function tool<Input, T extends Target>(declaration: Tool<Input, T>): Tool {
  return declaration;
}

export const shortText = z.string().min(1).max(1000);
export const chatReference = shortText.describe(
  'Chat guid, phone number, email, contact or group name, or "me" (the owner)',
);
export const cursor = z.string().max(500).optional();

export function limit(fallback: number, most: number): z.ZodType<number> {
  return z.int().min(1).max(most).default(fallback);
}

/** Epoch milliseconds. */
export const moment = z
  .string()
  .transform((text, context) => {
    const at = parseDate(text);
    if (at === undefined) context.addIssue("must be an ISO 8601 date, like 2027-01-31 or 2027-01-31T09:00+01:00");
    return at;
  })
  .optional();
