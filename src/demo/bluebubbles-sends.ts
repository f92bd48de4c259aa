import { randomUUID } from "node:crypto";
import { mkdirSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { toStamp } from "../messages/apple-time";
import type { Paths } from "../paths";
import { Failure, type Loose, type ServerRows } from "./bluebubbles-rows";
import { TAPBACKS } from "./messages-app";
import type { Sending, Sent } from "./sending";

export interface SendFaults {
  /** `helper gone` is a Private API that the server's details still report as connected. */
  privateApi: boolean | "helper gone";
  /** The watcher misses the row of a send that was delivered. */
  missesRow: boolean;
  /** The script fails with an error that quotes the message. */
  scriptFails: boolean;
  /** How long the server waits for a row before its 500. The real one waits two minutes. */
  givesUpMs: number;
}

/** As the server does before it sends by AppleScript, or starts a chat. */
function rewritten(address: string): string {
  if (address.includes("@")) return address.replace(/[-+]/g, "");
  return address.startsWith("+") ? address : `+1${address}`;
}

const lettersAndDigits = (text: string | null): string => (text ?? "").replace(/[^a-z\d]/gi, "");

/** The server's sending half, with the ways in which it misaddresses, repeats and misreports. */
export class ServerSends {
  private readonly inFlight = new Set<string>();

  constructor(
    private readonly paths: Paths,
    private readonly sending: Sending,
    private readonly rows: ServerRows,
    private readonly faults: SendFaults,
  ) {}

  text(body: Loose): Promise<Loose> {
    if (!body.chatGuid || !body.message) throw new Failure(400, "The chatGuid and message fields are required.");
    return this.toChat(body, { text: body.message });
  }

  async attachment(form: Loose): Promise<Loose> {
    const file = join(this.paths.attachments, "BlueBubbles", randomUUID(), basename(form.name));
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, await form.attachment.bytes());
    return this.toChat(form, { file });
  }

  newChat({ addresses: [address], message, method, service = "iMessage" }: Loose): Promise<Loose> {
    if (method === "private-api") this.requirePrivateApi();
    const chat = this.sending.app.direct(rewritten(address), service);
    const guid = this.sending.send({ chat, route: "bluebubbles", text: message });
    const found = method === "private-api" || chat === `${service};-;${rewritten(address)}`;
    return this.confirm(found ? guid : undefined);
  }

  /** It does not check that the target is in that chat. */
  react({ chatGuid: chat, selectedMessageGuid: target, reaction }: Loose): Promise<Loose> {
    this.requirePrivateApi();
    if (!TAPBACKS.includes(reaction.replace("-", "")) || !this.rows.byGuid(target))
      throw new Failure(400, "Selected message does not exist!");
    return this.confirm(this.sending.send({ chat, route: "private api", reaction, target }));
  }

  /** An edit or unsend that changes nothing is reported as a success. */
  edit(guid: string): Loose | undefined {
    this.requirePrivateApi();
    return this.rows.byGuid(guid);
  }

  /** A `tempGuid` is refused only while its first request is open; afterwards it sends again. */
  private async toChat(body: Loose, content: Pick<Sent, "text" | "file">): Promise<Loose> {
    const { chatGuid, tempGuid, method, selectedMessageGuid: target } = body;
    if (method === "private-api" || target) {
      this.requirePrivateApi();
      return this.confirm(this.sending.send({ chat: chatGuid, route: "private api", target, ...content }));
    }
    if (!tempGuid) throw new Failure(400, "A 'tempGuid' is required when sending via AppleScript");
    if (this.inFlight.has(tempGuid)) throw new Failure(400, "Message is already queued to be sent!");
    if (this.faults.scriptFails) throw new Failure(500, `Command failed: osascript -e "send ${content.text}"`);
    const { app } = this.sending;
    const identifier = chatGuid.split(";").at(-1);
    const altered = chatGuid.includes(";-;") ? chatGuid.replace(identifier, rewritten(identifier)) : chatGuid;
    const chat = app.findChat(altered) ? altered : app.direct(identifier);
    // The first row with the same letters and digits in the last ten seconds is taken for this send's.
    const where = [
      { statement: "message.is_from_me = 1 AND message.date > :since", args: { since: toStamp(app.now() - 10_000) } },
    ];
    const lookalike = this.rows
      .query({ with: ["chat"], where, limit: 10 })[0]
      .find(
        (row) => row.chats[0].guid === chat && lettersAndDigits(row.text) === lettersAndDigits(content.text ?? null),
      );
    const guid = this.sending.send({ chat, route: "bluebubbles", ...content });
    this.inFlight.add(tempGuid);
    try {
      return { ...(await this.confirm(chat === chatGuid ? (lookalike?.guid ?? guid) : undefined)), tempGuid };
    } finally {
      this.inFlight.delete(tempGuid);
    }
  }

  private async confirm(guid?: string): Promise<Loose> {
    if (guid && !this.faults.missesRow) return this.rows.byGuid(guid) ?? { guid };
    await new Promise((resolve) => setTimeout(resolve, this.faults.givesUpMs).unref());
    throw new Failure(500, "Message send timeout");
  }

  private requirePrivateApi(): void {
    const { privateApi } = this.faults;
    if (privateApi === true) return;
    this.faults.privateApi = false;
    throw new Failure(500, `iMessage Private API ${privateApi ? "Helper is not connected" : "is not enabled"}!`);
  }
}
