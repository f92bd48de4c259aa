import type { Chat } from "../messages/directory";
import { isShown, type Message } from "../messages/message";
import type { Agent } from "./agents";
import { isMarkedAsOurs } from "./compose";
import type { Conversation } from "./conversation";
import { FRESH_MS, type Gate } from "./gates";
import type { Access } from "./guard";
import type { Arrival } from "./inbox";

export interface Delivery {
  message: Message & { twinGuid?: string };
  gate?: Gate;
  seq?: number;
}

/** What each agent has been given. A record for each message, so that a lost result can be taken back exactly. */
export class Deliveries {
  /** For each agent and chat, an arrival up to which nothing is left to give. It only saves rereading. */
  private readonly cleared = new Map<number, Map<string, number>>();

  constructor(private readonly conversation: Conversation) {}

  /** The agent's next undelivered messages in these chats, or in all that it may read, oldest first. */
  pending(agent: Agent, access: Access, chats: Chat[] | undefined, limit: number): Delivery[] {
    const { state, inbox, store, guard } = this.conversation;
    const marks = this.cleared.get(agent.id) ?? new Map<string, number>();
    this.cleared.set(agent.id, marks);
    const latest = state.one<{ seq: number | null }>("SELECT max(seq) AS seq FROM arrivals")?.seq ?? 0;
    const digests = chats ? [...new Set(chats.map(({ key }) => inbox.chatDigest(key)))] : [""];
    const found = digests.flatMap((digest) => {
      const deliveries: Delivery[] = [];
      for (let after = marks.get(digest) ?? agent.startSeq; after < latest && deliveries.length < limit; ) {
        const arrivals = state.all<Arrival>(
          `SELECT * FROM arrivals a WHERE ${digest ? "chat = ?1" : "?1 = ''"} AND seq > ?2 AND +at >= ?3
             AND (kind = 'plain' AND ifnull(agent, ?4) = ?4 OR ?5 AND kind IN ('plain', 'handled'))
             AND NOT EXISTS (SELECT 1 FROM deliveries WHERE seq = a.seq AND agent = ?4) ORDER BY seq LIMIT ?6`,
          ...[
            digest,
            after,
            Math.min(agent.since, guard.now()) - FRESH_MS,
            agent.id,
            Number(agent.role === "observer"),
            limit,
          ],
        );
        for (const { guid, gate, seq } of arrivals) {
          // The row is read afresh, so what was deleted, unsent or forbidden meanwhile is not given.
          const message = store.byGuid(guid).find(({ chatId }) => access.scope.readableChat(chatId));
          if (message && isShown(message) && message.unsent !== true)
            deliveries.push({ message, gate: gate ?? undefined, seq });
        }
        after = arrivals.length < limit ? latest : arrivals.at(-1)!.seq;
        marks.set(digest, deliveries[0] ? deliveries[0].seq! - 1 : after);
      }
      return deliveries;
    });
    return found.sort((a, b) => a.seq! - b.seq!).slice(0, limit);
  }

  /** People's messages dated after `since`, delivered before or not. Never a command or an answer. */
  since(agent: Agent, access: Access, chats: Chat[], since: number, limit: number): Delivery[] {
    const { inbox, attempts, instructions, guard } = this.conversation;
    const { scope } = access;
    const span = { from: Math.floor(since) + 1, to: guard.now() + FRESH_MS };
    const found: Delivery[] = [];
    for (let past: Message | undefined; found.length < limit; ) {
      const page = scope.transcript.page(chats, "newer", span, 2 * limit, past);
      for (const message of page) {
        // Of two twins, the journal may have kept the one that is not drawn.
        const arrivals = [message.guid, message.twinGuid ?? ""].flatMap((guid) => inbox.arrival(guid) ?? []);
        const arrival = arrivals.find(({ kind }) => kind !== "copy") ?? arrivals[0];
        const chat = scope.directory.byId.get(message.chatId)!;
        const own = attempts.entryOf(message.guid) !== undefined || isMarkedAsOurs(scope, chat, message);
        const instruction = arrival && instructions.get(arrival.guid);
        const readable =
          !arrival ||
          arrival.kind === "ignored" ||
          (arrival.kind === "plain" && (arrival.agent ?? agent.id) === agent.id);
        if (
          own ||
          message.scheduled ||
          !(readable || (instruction?.status === "taken" && instruction.agent === agent.id))
        )
          continue;
        found.push({ message, gate: arrival?.gate ?? (instruction ? undefined : "fresh"), seq: arrival?.seq });
      }
      if (page.length < 2 * limit) break;
      past = page.at(-1);
    }
    return found.slice(0, limit);
  }

  markDelivered(agent: Agent, deliveries: Delivery[], call: string): void {
    for (const { seq } of deliveries) {
      if (seq)
        this.conversation.state.run(
          "INSERT OR IGNORE INTO deliveries (agent, seq, call) VALUES (?, ?, ?)",
          agent.id,
          seq,
          call,
        );
    }
  }

  /** For a call whose result never reached the agent. */
  giveBack(call: string): void {
    if (this.conversation.state.run("DELETE FROM deliveries WHERE call = ?", call).changes) this.cleared.clear();
  }

  forget(agent: number): void {
    this.cleared.delete(agent);
  }
}
