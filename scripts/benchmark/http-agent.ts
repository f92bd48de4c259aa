import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { SimulatedAgent, type SimulatedMac } from "../../src/demo/mac";

/** Configures these rules with an HTTP client, starts the server, and connects. */
export async function httpAgent(
  mac: SimulatedMac,
  binary: string,
  rules: string,
): Promise<SimulatedAgent & AsyncDisposable> {
  const token = crypto.randomUUID();
  mac.configure(`${rules}\nclient.web = { transport = "http", token_env = "TOKEN" }`);
  const server = Bun.spawn([binary, "mcp", "--http", "--port", "0"], {
    env: { ...mac.env, TOKEN: token },
    stderr: "pipe",
  });
  const url = /http:\S+mcp/.exec(Buffer.from((await server.stderr.getReader().read()).value!).toString())![0];
  const client = new Client({ name: "bench", version: "1" });
  await client.connect(
    new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers: { authorization: `Bearer ${token}` } } }),
  );
  const close = async (): Promise<void> => {
    await client.close();
    server.kill();
  };
  return Object.assign(new SimulatedAgent(client, server.pid), { [Symbol.asyncDispose]: close });
}
