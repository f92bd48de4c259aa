/** What both routes to Mail provide: its files, and its scripting interface. */
import { ImsgcError } from "../errors";
import type { Folder, FolderList } from "./folders";

export type Field = "subject" | "sender" | "recipient" | "headers" | "body";

/** A place in the order of results: newest first, then highest id first. An undated message is at 0. */
export interface Position {
  at: number;
  id: number;
}

export function newestFirst(a: Position, b: Position): number {
  return b.at - a.at || b.id - a.id;
}

export interface Summary extends Position {
  folder: Folder;
  subject: string | null;
  sender: string | null;
  read: boolean | null;
  flagged: boolean | null;
}

export interface Details extends Summary {
  to: string[];
  cc: string[];
  bcc: string[];
  messageId: string | null;
  sentAt: number;
  threadId: string | null;
  attachments: string[];
}

/** Cleaned, with one-time codes masked. */
export interface BodyText {
  text: string;
  /** There is more of it than imsgc reads. */
  cut: boolean;
}

export type Body = BodyText | { problem: string };

export interface Conditions {
  unread?: boolean;
  flagged?: boolean;
  threadId?: string;
}

export interface Span {
  /** Epoch milliseconds; `to` is not included. */
  from: number;
  to: number;
  past?: Position;
}

export interface Search extends Conditions, Span {
  folders: Folder[];
  field: Field;
  /** Folded. With none, every message matches. */
  terms: string[];
  limit: number;
}

export interface Found {
  messages: Summary[];
  /** Where the next page starts, if there may be more. */
  next?: Position;
  /** Set when the search stopped early: older mail was not looked at. */
  searchedBackTo?: number;
  /** What it could not search, in words. */
  gaps: string[];
}

/** A message that a caller claims is in a folder. */
export interface Claim {
  folder: Folder;
  id: number;
}

export interface Source {
  route: "files" | "scripts";
  folders: FolderList;
  search(search: Search): Promise<Found>;
  /** Each answer is undefined unless that folder holds that message. */
  details(claims: Claim[]): Promise<(Details | undefined)[]>;
  bodies(claims: Claim[]): Promise<(Body | undefined)[]>;
}

/** Hides one-time codes in a text. A message's subject is evidence about its body. */
export type MaskCodes = (text: string, subject?: string) => string;

type ContractCode =
  "EXECUTION_FAILED" | "EXECUTION_TIMEOUT" | "MALFORMED_RESPONSE" | "OUTPUT_LIMIT_EXCEEDED" | "UNSUPPORTED_OPERATION";

export function mailError(code: ContractCode, message: string, fix: string): ImsgcError {
  return new ImsgcError(code, message, { fix });
}
