import { rmSync } from "node:fs";
import { AuditLog } from "../audit/log";
import { Conversation } from "../conversation/conversation";
import { Guard } from "../conversation/guard";
import { State } from "../conversation/state";
import type { System } from "../macos/system";
import type { Mail } from "../mail/mail";
import { Backend, BackendContacts } from "../messages/backend";
import { MessageIndex } from "../messages/message-index";
import { Store } from "../messages/store";
import type { Paths } from "../paths";
import { Layers } from "../policy/layers";
import type { Services } from "../tools/tool";
import { backendSettings } from "./backend-settings";

/** The one place that joins the parts. */
export function wire(paths: Paths, system: System): Services {
  const now = (): number => system.now();
  // A daemon that was killed may have left a copy of chat.db behind.
  rmSync(paths.snapshots, { recursive: true, force: true });
  const state = new State(paths.state);
  const layers = new Layers(paths, system);
  const backend = new Backend(paths, system, () => backendSettings(layers.rulesFor(), paths));
  const store = new Store(backend, new BackendContacts(paths, backend), system);
  const guard = new Guard(layers, store, state, new AuditLog(paths, state.db, now), paths, now);
  const conversation = new Conversation(guard, state, store, paths, backend);
  backend.listener = { isWaiting: () => conversation.bell.hasWaiters, onChange: () => conversation.tick() };
  let wiredMail: Promise<Mail> | undefined;
  const mail = () => (wiredMail ??= import("./mail-wiring").then(({ wireMail }) => wireMail(paths, system)));
  return { conversation, backend, index: new MessageIndex(store), system, mail };
}
