import { invalidInput } from "../errors";

/**
 * A cursor names the last item that the caller was given, by date and GUID. A ROWID would reveal how much has been
 * written in chats that the caller may not see.
 */
export interface Cursor<Kind extends string> {
  kind: Kind;
  /** A date, in the unit that the list is ordered by. */
  order: bigint;
  guid: string;
}

export function writeCursor({ kind, order, guid }: Cursor<string>): string {
  return Buffer.from(`${kind} ${order} ${guid}`).toString("base64url");
}

export function readCursor<Kind extends string>(text: string | undefined, ...kinds: Kind[]): Cursor<Kind> | undefined {
  if (!text) return undefined;
  const [, kind, order, guid] = /^(\w+) (\d{1,19}) (.*)$/s.exec(Buffer.from(text, "base64url").toString()) ?? [];
  if (!kinds.includes(kind as Kind) || BigInt(order!) >= 2n ** 63n - 1n) {
    throw invalidInput(
      "That cursor did not come from this tool",
      "Pass the `cursor` of the previous page unchanged, or leave it out.",
    );
  }
  return { kind: kind as Kind, order: BigInt(order!), guid: guid! };
}
