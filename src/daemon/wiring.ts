import { rmSync } from "node:fs";
import { AuditLog } from "../audit/log";
import { Conversation } from "../conversation/conversation";
import { Guard } from "../conversation/guard";
import { State } from "../conversation/state";
import type { System } from "../macos/system";
import { appleScriptSender } from "../messages/applescript-sender";
import { ChatDb } from "../messages/chat-db";
import { Contacts } from "../messages/contacts";
import { MessageIndex } from "../messages/message-index";
import { Store } from "../messages/store";
import type { Paths } from "../paths";
import { Layers } from "../policy/layers";
import type { Services } from "../tools/tool";

/** The one place that joins the parts. */
export function wire(paths: Paths, system: System): Services {
  const now = (): number => system.now();
  // A daemon that was killed may have left a copy of chat.db behind.
  rmSync(paths.snapshots, { recursive: true, force: true });
  const state = new State(paths.state);
  const db = new ChatDb(paths, system);
  const store = new Store(db, new Contacts(paths, system), system);
  const guard = new Guard(new Layers(paths, system), store, state, new AuditLog(paths, state.db, now), paths, now);
  const conversation = new Conversation(guard, state, store, paths, appleScriptSender(system));
  db.onFileEvent = () => conversation.tick();
  return { conversation, index: new MessageIndex(store), system };
}
