import type { Database } from "bun:sqlite";

const MAX_ANCESTORS = 8;

interface Account {
  key: number;
  id: string | null;
  name: string | null;
  parent: number | null;
}

/** By id. A mail account often has no name of its own, and goes by that of the Internet account above it. */
export function accountNames(accounts: Database): Map<string, string> {
  const rows = accounts
    .query<Account, []>(
      `SELECT Z_PK AS key, ZIDENTIFIER AS id, ZPARENTACCOUNT AS parent,
         coalesce(nullif(trim(ZACCOUNTDESCRIPTION), ''), trim(ZUSERNAME)) AS name FROM ZACCOUNT`,
    )
    .all();
  const byKey = new Map(rows.map((row) => [row.key, row]));
  const nameOf = (account: Account | undefined, depth: number): string =>
    account && depth < MAX_ANCESTORS ? account.name || nameOf(byKey.get(account.parent ?? -1), depth + 1) : "";
  return new Map(rows.flatMap((row) => (row.id ? [[row.id, nameOf(row, 0)]] : [])));
}
