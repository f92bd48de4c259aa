/** A model that follows a script, behind the Anthropic Messages API and OpenAI's Responses API. */

export type Step = { say: string } | { tool: RegExp; input: object };

interface Offered {
  name: string;
  namespace?: string;
}

function events(list: Record<string, unknown>[]): Response {
  const body = list.map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`).join("");
  return new Response(body, { headers: { "content-type": "text/event-stream" } });
}

function anthropic(id: string, say?: string, tool?: Offered, input?: object): Response {
  const usage = { input_tokens: 1, output_tokens: 1 };
  const [block, delta] = tool
    ? [
        { type: "tool_use", id: `toolu_${id}`, name: tool.name, input: {} },
        { type: "input_json_delta", partial_json: JSON.stringify(input) },
      ]
    : [
        { type: "text", text: "" },
        { type: "text_delta", text: say },
      ];
  return events([
    {
      type: "message_start",
      message: { id: `msg_${id}`, type: "message", role: "assistant", model: "stub", content: [], usage },
    },
    { type: "content_block_start", index: 0, content_block: block },
    { type: "content_block_delta", index: 0, delta },
    { type: "content_block_stop", index: 0 },
    { type: "message_delta", delta: { stop_reason: tool ? "tool_use" : "end_turn" }, usage },
    { type: "message_stop" },
  ]);
}

function openai(id: string, say?: string, tool?: Offered, input?: object): Response {
  const item = tool
    ? { type: "function_call", call_id: `call_${id}`, ...tool, arguments: JSON.stringify(input) }
    : { type: "message", role: "assistant", id: `msg_${id}`, content: [{ type: "output_text", text: say }] };
  return events([
    { type: "response.created", response: { id } },
    { type: "response.output_item.done", item },
    { type: "response.completed", response: { id, usage: { input_tokens: 1, output_tokens: 1, total_tokens: 2 } } },
  ]);
}

export class StubModel {
  steps: Step[] = [];
  /** The body of each request that offered tools, which is what the model would have seen. */
  readonly seen: string[] = [];
  readonly server = Bun.serve({ hostname: "127.0.0.1", port: 0, fetch: (request) => this.answer(request) });

  private async answer(request: Request): Promise<Response> {
    const reply = { "/v1/messages": anthropic, "/v1/responses": openai }[new URL(request.url).pathname];
    if (!reply || request.method !== "POST") return new Response("{}", { status: 404 });
    const body = await request.text();
    const { tools = [] } = JSON.parse(body) as { tools?: (Offered & { tools?: Offered[] })[] };
    const offered = tools.flatMap(
      ({ name, tools: inner }) => inner?.map((one) => ({ name: one.name, namespace: name })) ?? { name },
    );
    const id = crypto.randomUUID().replaceAll("-", "");
    // A request with no tools is the agent's own housekeeping, such as a title.
    if (offered.length === 0) return reply(id, "ok");
    this.seen.push(body);
    const step = this.steps.shift() ?? { say: "The script has ended." };
    if ("say" in step) return reply(id, step.say);
    const tool = offered.find(({ name }) => step.tool.test(name ?? ""));
    return tool
      ? reply(id, undefined, tool, step.input)
      : reply(id, `No tool like ${step.tool} among ${offered.map(({ name }) => name)}`);
  }
}
