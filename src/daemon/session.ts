import { isAbsolute } from "node:path";
import { z } from "zod";
import { agentName, originOf } from "../conversation/agents";
import type { Origin } from "../conversation/guard";
import { invalidInput, problemOf } from "../errors";
import { tidyAfterCall } from "../memory";
import type { Rules } from "../policy/layers";
import { callTool, toolsFor } from "../tools/registry";
import type { Services } from "../tools/tool";
import { version } from "../version";
import { runControl } from "./controls";
import { findWorker } from "./kinship";
import { type ClientLine, type DaemonLine, type Hello, PROTOCOL, type Wire } from "./protocol";

const MAX_CALLS_AT_ONCE = 64;
/** A client that has stopped reading must not fill the daemon's memory. */
const MAX_BACKLOG_BYTES = 64 << 20;

const word = z.string().max(200);
const helloSchema = z.object({
  role: z.enum(["agent", "observer", "command"]),
  session: word,
  name: word.optional(),
  folder: z.string().max(4096).refine(isAbsolute),
  client: word,
  transport: z.enum(["stdio", "http"]),
  pid: z.int().positive(),
  parent: z.int(),
  ageMs: z.number().min(0),
  terminal: z.boolean(),
}) satisfies z.ZodType<Hello>;

/** One client's connection. */
export class Session {
  private hello?: Hello;
  private origin?: Origin;
  private rules?: Rules;
  private listed?: string;
  private readonly calls = new Map<string, AbortController>();

  constructor(
    readonly wire: Wire,
    /** Throws while the daemon's own files are unusable; each call then gets that error. */
    private readonly services: () => Services,
    private readonly stop: () => void,
  ) {}

  async handle(line: ClientLine): Promise<void> {
    const id = String(line.id).slice(0, 200);
    if (line.method === "stop") return this.stop();
    const controller = new AbortController();
    try {
      if (line.method === "cancel") return this.cancel(id);
      if (this.calls.size >= MAX_CALLS_AT_ONCE)
        throw invalidInput(`${MAX_CALLS_AT_ONCE} calls are already running`, "Wait for some to end.");
      this.calls.set(id, controller);
      const result = await this.answer(line, { id, signal: controller.signal });
      if (controller.signal.aborted) this.services().conversation.giveBack(id);
      this.send({ id, result });
    } catch (error) {
      this.send({ id, error: problemOf(error) });
    } finally {
      if (this.calls.get(id) === controller) this.calls.delete(id);
      tidyAfterCall();
    }
  }

  /** If this client's rules have changed, has its waits look again, and tells it if its tools have. */
  reviewRules(): void {
    const { guard, bell } = this.services().conversation;
    const rules = this.origin && guard.layers.rulesFor(this.origin.folder);
    if (rules === this.rules) return;
    this.rules = rules;
    bell.ring();
    if (
      this.listed === undefined ||
      this.listed ===
        this.tools()
          .map(({ name }) => name)
          .join()
    )
      return;
    this.listed = undefined;
    this.send({ event: "tools_changed" });
  }

  /** When the daemon itself is stopping, its agents are still there. */
  end(agentLeft: boolean): void {
    for (const controller of this.calls.values()) controller.abort();
    if (!agentLeft || !this.origin?.agent || this.origin.guest) return;
    this.services().conversation.agents.leave(this.hello!.session);
  }

  private cancel(id: string): void {
    this.calls.get(id)?.abort();
    if (!this.hello || !id.startsWith(this.hello.session)) return;
    const { conversation } = this.services();
    conversation.giveBack(id);
    conversation.bell.ring();
  }

  private async answer(line: ClientLine, call: { id: string; signal: AbortSignal }): Promise<unknown> {
    switch (line.method) {
      case "hello":
        if (line.version === version) await this.greet(helloSchema.parse(line.hello));
        return { version, protocol: PROTOCOL, pid: process.pid };
      case "list": {
        const tools = this.tools();
        this.listed = tools.map(({ name }) => name).join();
        return tools;
      }
      case "tool":
        return callTool(line.name, line.args, this.caller(), call, this.services());
      case "control":
        // A control that needs the chats meets the server's fault for itself.
        if (!["doctor", "record"].includes(line.name)) await this.services().backend.feed?.firstLoad();
        return runControl(line.name, line.args, {
          ...this.services(),

          origin: this.caller(),
          hello: this.hello!,
          call,
        });
      default:
        throw invalidInput("The daemon does not know that request", "Use the imsgc command or its MCP server.");
    }
  }

  private async greet(hello: Hello): Promise<void> {
    const { conversation, system } = this.services();
    const { terminal, role, ...introduction } = hello;
    const { folder, client, transport } = hello;
    this.hello = hello;
    if (role === "command") {
      this.origin = { name: agentName(hello.name, folder), folder, client, transport };
      return;
    }
    const worker = role === "agent" ? await findWorker(conversation.agents, system, hello) : undefined;
    if (worker) {
      this.origin = { ...originOf(worker), folder, client, transport, guest: true };
      return;
    }
    // What came before this agent must be journalled first, or it would count as new.
    conversation.tick();
    this.origin = originOf(conversation.agents.join({ ...introduction, role }));
  }

  private caller(): Origin {
    if (this.origin) return this.origin;
    throw invalidInput(
      "The connection has not said hello in this version's words",
      "Use the imsgc command or its MCP server.",
    );
  }

  private tools() {
    return toolsFor(this.services().conversation.guard, this.caller());
  }

  private send(line: DaemonLine): void {
    this.wire.send(JSON.stringify(line));
    if (this.wire.backlog > MAX_BACKLOG_BYTES) this.wire.close();
  }
}
