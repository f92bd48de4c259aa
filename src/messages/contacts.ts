import { readdirSync } from "node:fs";
import { join } from "node:path";
import { parseAddress, type Region } from "../addresses";
import type { System } from "../macos/system";
import type { Paths } from "../paths";
import { SECOND } from "../time";
import { databaseStamp, ForeignDatabase } from "./foreign-database";

const STORE = "AddressBook-v22.abcddb";
const RECHECK_MS = 2 * SECOND;

const CARD_ADDRESSES = `
  SELECT r.Z_PK, r.ZFIRSTNAME, r.ZLASTNAME, r.ZNICKNAME, r.ZORGANIZATION, CAST(a.address AS TEXT)
  FROM (SELECT ZOWNER, ZFULLNUMBER AS address FROM ZABCDPHONENUMBER
        UNION ALL SELECT ZOWNER, ZADDRESS FROM ZABCDEMAILADDRESS) a
  JOIN ZABCDRECORD r ON r.Z_PK = a.ZOWNER WHERE a.address IS NOT NULL`;
export type CardRow = [
  id: number,
  ...names: [string | null, string | null, string | null, string | null],
  address: string,
];

export interface Person {
  name: string;
  nickname?: string;
  addresses: string[];
}

/** The people whose cards hold each address. One number can be on several cards. */
export type People = ReadonlyMap<string, Person[]>;

export class Contacts {
  private loaded?: { stamp: string; region?: Region; people: People; checkedAt: number };
  private readonly byStore = new Map<string, CardRow[]>();

  constructor(
    private readonly paths: Paths,
    private readonly system: System,
  ) {}

  /** The same object until a card changes. */
  people(region?: Region): People {
    const now = this.system.now();
    const known = this.loaded?.region === region ? this.loaded : undefined;
    if (known && Math.abs(now - known.checkedAt) < RECHECK_MS) return known.people;
    const stores = this.stores();
    const stampOf = (): string => stores.map((store) => attempt(() => databaseStamp(store))).join();
    const stamp = stampOf();
    const people =
      known?.stamp === stamp
        ? known.people
        : index(
            stores.map((store) => this.read(store)),
            region,
          );
    this.loaded = { stamp, region, people, checkedAt: now };
    return people;
  }

  private stores(): string[] {
    const sources = join(this.paths.addressBook, "Sources");
    const accounts = attempt(() => readdirSync(sources).sort()) ?? [];
    return [join(this.paths.addressBook, STORE), ...accounts.map((account) => join(sources, account, STORE))];
  }

  /** A store that cannot be read keeps its last names, so that a rule on a name does not lapse with it. */
  private read(store: string): CardRow[] {
    const file = new ForeignDatabase(store, this.paths.snapshots, this.system);
    const rows = attempt(() => file.connection().query(CARD_ADDRESSES).values() as CardRow[]);
    file.close();
    if (rows) this.byStore.set(store, rows);
    return this.byStore.get(store) ?? [];
  }
}

/** Contacts are optional: without them, chats show addresses. */
function attempt<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

export function index(stores: CardRow[][], region?: Region): People {
  const people = new Map<string, Person[]>();
  for (const rows of stores) {
    for (const card of Map.groupBy(rows, ([id]) => id).values()) {
      const [, first, last, nickname, organization] = card[0]!;
      const name = [first, last].filter(Boolean).join(" ") || nickname || organization;
      if (!name) continue;
      const addresses = card.flatMap((row) => parseAddress(row[5], region) ?? []);
      // The same name with a shared address is one person's card in a second account.
      const twin = addresses.flatMap((address) => people.get(address) ?? []).find((other) => other.name === name);
      const person = twin ?? { name, nickname: nickname || undefined, addresses: [] };
      for (const address of addresses) {
        if (person.addresses.includes(address)) continue;
        person.addresses.push(address);
        people.set(address, [...(people.get(address) ?? []), person]);
      }
    }
  }
  return people;
}
