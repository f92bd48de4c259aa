import type { SQLQueryBindings } from "bun:sqlite";
import { join } from "node:path";
import type { Region } from "../addresses";
import { problemOf } from "../errors";
import type { System } from "../macos/system";
import type { Paths } from "../paths";
import { appleScriptRoute } from "./applescript-sender";
import { type AttachmentContent, readAttachment, readRemoteAttachment } from "./attachment-files";
import { Client, type ServerSettings } from "./bluebubbles/client";
import { Feed, type Listener } from "./bluebubbles/feed";
import { blueBubblesRoute } from "./bluebubbles/sender";
import { type ChatDb, LocalChatDb } from "./chat-db";
import { type CardRow, Contacts, index, type People } from "./contacts";
import type { Attachment } from "./message";
import {
  type Handover,
  type Parcel,
  ROUTE_NAMES,
  type Route,
  type RouteName,
  type Sender,
  sendByFirstAble,
} from "./route";
import { shortcutRoute } from "./shortcut-sender";
import { windowRoute } from "./window-sender";

export interface BackendSettings {
  read?: "auto" | "messages" | "bluebubbles";
  send?: RouteName[];
  server?: ServerSettings;
}

/** Messages, wherever it is: this Mac's database or a BlueBubbles server to read, and a chain of routes to send. */
export class Backend implements ChatDb, Sender {
  revision = 0;
  backfills = 0;
  listener: Listener = { isWaiting: () => false, onChange: () => {} };
  private readonly local: LocalChatDb;
  private settings: BackendSettings = {};
  private remote: { id?: string; client?: Client; feed?: Feed } = {};
  private seen: { source?: object; revision?: number; backfills?: number } = {};

  /** `configured` gives undefined while the config is broken; the last good settings then stay. */
  constructor(
    private readonly paths: Paths,
    readonly system: System,
    private readonly configured: () => BackendSettings | undefined,
  ) {
    this.local = new LocalChatDb(paths, system);
    this.local.onFileEvent = () => this.listener.onChange();
  }

  /** The BlueBubbles server, if one is set. */
  get client(): Client | undefined {
    return this.configure().client;
  }

  /** Present when reading goes through the server. */
  get feed(): Feed | undefined {
    return this.configure().feed;
  }

  /** As of the last refresh. */
  get serverCards(): CardRow[] | undefined {
    return this.remote.feed?.cards;
  }

  get routeNames(): readonly RouteName[] {
    const { feed } = this.configure();
    // A send is confirmed by its row, and this Mac's Messages need not be the server's.
    return this.settings.send ?? (feed ? ["bluebubbles"] : ROUTE_NAMES);
  }

  refresh(): number {
    const { feed } = this;
    feed?.pollIfDue();
    const replica = feed?.replica;
    const next = replica
      ? { source: replica, revision: replica.mirror.revision, backfills: replica.backfills }
      : { source: this.local, revision: this.local.refresh(), backfills: 0 };
    const same = (key: keyof typeof next): boolean => next.source === this.seen.source && next[key] === this.seen[key];
    if (!same("revision")) this.revision++;
    if (!same("backfills")) this.backfills++;
    this.seen = next;
    return this.revision;
  }

  all<Row>(sql: string, ...params: SQLQueryBindings[]): Row[] {
    return (this.mirror ?? this.local).all(sql, ...params);
  }

  values<Row extends unknown[]>(sql: string, ...params: SQLQueryBindings[]): Row[] {
    return (this.mirror ?? this.local).values(sql, ...params);
  }

  has(column: string): boolean {
    return this.mirror?.columns.has(column) ?? this.local.has(column);
  }

  schema(): object {
    return this.mirror?.columns ?? this.local.schema();
  }

  close(): void {
    this.remote.feed?.close();
    this.local.close();
  }

  attachment(file: Attachment): Promise<AttachmentContent> {
    const { feed } = this;
    return feed ? readRemoteAttachment(file, () => feed.download(file)) : readAttachment(file, this.paths);
  }

  async prepare(waitMs?: number): Promise<void> {
    await this.feed?.freshenForSending(waitMs);
  }

  staging(): string {
    return this.routeNames.includes("applescript") ? this.paths.staging : join(this.paths.snapshots, "outgoing");
  }

  /** Whether a route can react to any message and reply inline. Throws if the server cannot be asked. */
  async hasPrivateApi(): Promise<boolean> {
    return this.routeNames.includes("bluebubbles") && Boolean((await this.client?.info())?.privateApi);
  }

  async send(parcel: Parcel): Promise<Handover> {
    const { part } = parcel;
    const { client, feed, routeNames } = this;
    const routes: Record<RouteName, Route | undefined> = {
      applescript: appleScriptRoute(this.system),
      shortcut: shortcutRoute(this.system),
      accessibility: windowRoute(this.system),
      bluebubbles: client && blueBubblesRoute(client, () => void feed?.poll()),
    };
    const namesMessage = part.kind === "reaction" || part.replyTo;
    const first: RouteName[] = namesMessage && (await this.hasPrivateApi().catch(() => false)) ? ["bluebubbles"] : [];
    return sendByFirstAble(
      [...new Set([...first, ...routeNames])].flatMap((name) => routes[name] ?? []),
      parcel,
    );
  }

  private get mirror() {
    return this.remote.feed?.replica.mirror;
  }

  private configure(): Backend["remote"] {
    this.settings = this.configured() ?? this.settings;
    const { read = "auto", server } = this.settings;
    const id = server && `${read} ${server.url}`;
    if (id === this.remote.id) return this.remote;
    this.remote.feed?.close();
    const now = (): number => this.system.now();
    const client = server && new Client(server, now);
    const reads = client && (read === "bluebubbles" || (read === "auto" && !this.hasLocalDatabase()));
    if (reads) this.local.close();
    this.remote = { id, client, feed: reads ? new Feed(client, this.listener, now) : undefined };
    return this.remote;
  }

  private hasLocalDatabase(): boolean {
    try {
      this.local.refresh();
      return true;
    } catch (error) {
      return !["database_missing", "disk_access_denied"].includes(problemOf(error).code);
    }
  }
}

/** Names come from the same Mac as the messages. */
export class BackendContacts extends Contacts {
  private remote?: { cards: CardRow[]; region?: Region; people: People };

  constructor(
    paths: Paths,
    private readonly backend: Backend,
  ) {
    super(paths, backend.system);
  }

  override people(region?: Region): People {
    const cards = this.backend.serverCards;
    if (!cards) return super.people(region);
    if (this.remote?.cards !== cards || this.remote.region !== region)
      this.remote = { cards, region, people: index([cards], region) };
    return this.remote.people;
  }
}
