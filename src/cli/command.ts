/** What a command declares, once, for both parsing and help. */

export interface Option {
  /** The value's name in help; absent for a switch. */
  value?: string;
  repeatable?: true;
  /** Absent for an option that people have no use for. */
  help?: string;
}

export interface Invocation {
  words: string[];
  text(option: string): string | undefined;
  list(option: string): string[] | undefined;
  flag(option: string): boolean;
  number(option: string): number | undefined;
}

/** Resolves to the exit status, or to nothing for success. */
export type Handler = (invocation: Invocation) => Promise<number | undefined>;

export interface Command {
  usage?: string;
  summary: string;
  example: string;
  /** How many words may follow the command's name. */
  words?: [least: number, most: number];
  options: Record<string, Option>;
  load(): Promise<Handler>;
}

export const MANY = Number.POSITIVE_INFINITY;
export const json = { json: { help: "Print JSON" } };
export const client = { client: { value: "ID", help: "Act under that [client.ID] section" } };
export const paging = {
  limit: { value: "N", help: "At most this many" },
  cursor: { value: "CURSOR", help: "The next page" },
};
export const dates = {
  before: { value: "DATE", help: "Earlier than this (ISO 8601)" },
  after: { value: "DATE", help: "From this time on (ISO 8601)" },
};
