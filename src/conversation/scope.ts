import { directKey } from "../addresses";
import type { Chat, Directory } from "../messages/directory";
import type { Store } from "../messages/store";
import { Transcript } from "../messages/transcript";
import type { Rules } from "../policy/layers";
import { namesIn, type Policy, permits } from "../policy/policy";
import type { Capability, ChatFacts, Request } from "../policy/request";
import { matchesBroadly } from "../policy/selectors";
import { foldName } from "../search/fold";
import { bearersByName, pin, pinnedChats } from "./pins";
import type { State } from "./state";

/** The chats as one policy and client see them. A new one is made whenever the policy or the directory changes. */
export class Scope {
  /** The direct chats with the owner's handles, whether or not they may be used. */
  readonly ownerChats: Chat[];
  readonly transcript: Transcript;
  private readonly factsByKey = new Map<string, ChatFacts>();
  private readonly verdicts = new Map<string, boolean>();
  private readonly formerTitles?: ReadonlyMap<number, ReadonlySet<string>>;
  private readableChats?: { chats: Chat[]; mask: Uint8Array };

  constructor(
    readonly rules: Rules,
    readonly directory: Directory,
    readonly store: Store,
    private readonly state: State,
    private readonly caller: Request["caller"],
  ) {
    this.ownerChats = rules.settings.ownerHandles.flatMap((handle) => directory.byKey.get(directKey(handle)) ?? []);
    const { granting, restricting } = namesIn(rules.policy);
    this.formerTitles = restricting.length ? store.formerTitles() : undefined;
    const groups = restricting.length ? directory.chats.filter((chat) => !chat.address) : [];
    for (const selector of restricting) {
      const known = pinnedChats(state, "denied", selector.name);
      for (const key of known) this.facts(key).onceMatched.push(selector.name);
      const matching = groups.filter(({ key }) => !known.includes(key) && matchesBroadly(selector, this.facts(key)));
      pin(
        state,
        "denied",
        selector.name,
        matching.map(({ key }) => key),
      );
    }
    this.pinAllowedNames(granting);
    this.transcript = new Transcript(
      store,
      this.ownerChats.filter((chat) => this.may("read", chat)),
    );
  }

  facts(key: string): ChatFacts {
    let facts = this.factsByKey.get(key);
    if (!facts) {
      const address = key.startsWith("-;") ? key.slice(2) : undefined;
      const titles = (this.directory.byKey.get(key) ?? []).flatMap((chat) => [
        chat.title,
        ...(this.formerTitles?.get(chat.id) ?? []),
      ]);
      const people = (address && this.directory.people.get(address)) || [];
      const names = [address, ...titles, ...people.flatMap(({ name, nickname }) => [name, nickname])];
      facts = {
        key,
        isOwner: address !== undefined && this.rules.settings.ownerHandles.includes(address),
        related: address ? this.directory.addressesOfPerson(address) : [],
        names: names.flatMap((name) => (name ? foldName(name) : [])),
        pinnedAs: [],
        onceMatched: [],
      };
      this.factsByKey.set(key, facts);
    }
    return facts;
  }

  isOwner(chat: Pick<Chat, "key">): boolean {
    return this.facts(chat.key).isOwner;
  }

  /** All the owner's chats are one conversation. */
  isSameConversation(a: string, b: string): boolean {
    return a === b || (this.facts(a).isOwner && this.facts(b).isOwner);
  }

  /** Whether the chat's own rules allow this, whatever the message and the time. */
  may(capability: Capability, { key }: Pick<Chat, "key">): boolean {
    let verdict = this.verdicts.get(capability + key);
    if (verdict === undefined) {
      verdict = this.permittedBy(this.rules.policy, capability, key);
      this.verdicts.set(capability + key, verdict);
    }
    return verdict;
  }

  /** Any other chat looks like one that does not exist. */
  sees(chat: Pick<Chat, "key">): boolean {
    return this.may("read", chat) || this.may("notify", chat);
  }

  /** `mask` is non-zero at each chat's ROWID. */
  get readable(): { chats: Chat[]; mask: Uint8Array } {
    if (!this.readableChats) {
      const chats = this.directory.chats.filter((chat) => this.may("read", chat));
      this.readableChats = { chats, mask: maskOf(chats) };
    }
    return this.readableChats;
  }

  /** The chat with this ROWID, if it may be read. */
  readableChat(id: number): Chat | undefined {
    const chat = this.directory.byId.get(id);
    return chat && this.may("read", chat) ? chat : undefined;
  }

  private permittedBy(policy: Policy, capability: Capability, key: string): boolean {
    return permits(policy, { now: 0, capability, caller: this.caller, chat: this.facts(key) });
  }

  /** A name that two chats bear is pinned to neither, since one of them may have been named to catch it. */
  private pinAllowedNames(names: string[]): void {
    let bearers: Map<string, string[][]> | undefined;
    const { sealed } = this.rules;
    for (const name of new Set(names)) {
      let keys = pinnedChats(this.state, "allowed", name);
      if (keys.length === 0) {
        bearers ??= bearersByName(this.directory);
        const found = bearers.get(name) ?? [];
        // A shell can read the pins, so under a seal they must not become a way to look people up.
        const inSeal = (key: string): boolean =>
          !sealed || this.permittedBy(sealed, "read", key) || this.permittedBy(sealed, "notify", key);
        keys = found.length === 1 ? found[0]!.filter(inSeal) : [];
        pin(this.state, "allowed", name, keys);
      }
      for (const key of keys) this.facts(key).pinnedAs.push(name);
    }
  }
}

export function maskOf(chats: Chat[]): Uint8Array {
  const mask = new Uint8Array(chats.reduce((size, { id }) => Math.max(size, id + 1), 0));
  for (const { id } of chats) mask[id] = 1;
  return mask;
}
