/** The peer behind the barest MCP server, as an agent would have to use it. It has no policy, audit or journal. */
import { Server } from "@modelcontextprotocol/server";
import { StdioServerTransport } from "@modelcontextprotocol/server/stdio";
import { openImessageKit } from "./peers";

const peer = await openImessageKit(process.argv[2]!);
let arrival = Promise.withResolvers<unknown>();
const TOOLS: Record<string, (args: Record<string, string>) => Promise<unknown>> = {
  history: ({ chat }) => peer.history(chat!),
  watch: () => peer.watch((message) => arrival.resolve(message)),
  receive() {
    arrival = Promise.withResolvers();
    return arrival.promise;
  },
};
const server = new Server({ name: "peer", version: "1" }, { capabilities: { tools: {} } });
server.setRequestHandler("tools/call", async ({ params }) => {
  const result = await TOOLS[params.name]!(params.arguments as Record<string, string>);
  return { content: [{ type: "text", text: JSON.stringify({ result }) }] };
});
server.onclose = () => process.exit(0);
await server.connect(new StdioServerTransport());
