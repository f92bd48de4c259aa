import { BlueBubblesDouble } from "../src/demo/bluebubbles";
import { changeDesktop, readDesktop } from "../src/demo/desktop";
import { Client } from "../src/messages/bluebubbles/client";
import { Queries } from "../src/messages/bluebubbles/queries";
import { Replica } from "../src/messages/bluebubbles/replica";
import { config, eventually, OPEN_RULES, SECOND, TestMac } from "./support";

export const FULL_RULES = `mode = "full"\n${OPEN_RULES}`;

/** A simulated Mac with a screen, and optionally a BlueBubbles server. */
export class RoutedMac extends TestMac {
  /** Reached only through BlueBubbles, as from another machine. */
  static remote(rules = OPEN_RULES, serverOptions = {}, options = {}) {
    const mac = new RoutedMac("", { diskAccess: "denied", sendFault: "automation denied", ...options });
    return mac.serve(rules, serverOptions);
  }

  /** Its own chat.db is read, but Messages cannot be scripted. */
  static unscriptable(rules = OPEN_RULES, desktop = {}) {
    const mac = new RoutedMac(rules, { sendFault: "automation denied" });
    mac.desktop = desktop;
    return mac;
  }

  serve(rules, serverOptions = {}) {
    this.server = new BlueBubblesDouble(this.paths, serverOptions);
    this.configure(config(`${rules}\nbluebubbles.url = "${this.server.url}"`));
    return this;
  }

  /** The daemon's copy of the server, in this process and loaded. */
  async replica(now = Date.now, maxBytes = undefined) {
    const client = new Client({ url: this.server.url, password: () => this.server.password }, now);
    const replica = new Replica(new Queries(client), true, now, maxBytes);
    await replica.load();
    return replica;
  }

  get desktop() {
    return readDesktop(this.paths);
  }

  set desktop(changes) {
    changeDesktop(this.paths, changes);
  }

  /** Lets enough time pass that the next call asks the server, whatever became of its events. */
  later(ms = 2 * SECOND) {
    this.advance(ms);
  }

  /** Runs the clock fast until a send has ended as unknown, and returns what its caller was told. */
  async untilUnknown(sending) {
    const ended = async () => (await this.auditLines().catch(() => [])).some(({ result }) => result === "unknown");
    await this.hurry(eventually(ended));
    return sending;
  }

  async [Symbol.asyncDispose]() {
    await this.server?.[Symbol.asyncDispose]();
    await super[Symbol.asyncDispose]();
  }
}
