import { randomUUID } from "node:crypto";
import { basename } from "node:path";
import { ImsgcError, type Problem, problemOf } from "../../errors";
import { MINUTE, SECOND } from "../../time";
import type { Chat } from "../directory";
import type { Handover, Parcel, Route } from "../route";
import { type Client, NO_PRIVATE_API } from "./client";

/** The server can take two minutes to call a delivered message a failure, so its answer is not waited for. */
const ROW_WAIT_MS = { text: 25 * SECOND, reaction: 25 * SECOND, file: 2 * MINUTE };
const CERTAINLY_UNSENT = /^(bluebubbles_(unreachable|password|rejected)|private_api_missing)$/;

/** Outside its Private API the server strips an email's `-` and `+`, and gives a short code a country. */
function survivesRewriting(address: string): boolean {
  return /^(\+[1-9]\d{6,14}|[a-z\d._]+@[a-z\d.]+)$/.test(address);
}

/** The server puts the GUID in a shell command, and can fall back to taking a group's identifier for a person. */
function isScriptable({ guid, address }: Chat): boolean {
  if (address) return /^[A-Za-z]+;-;/.test(guid) && survivesRewriting(guid.slice(guid.indexOf(";-;") + 3));
  return /^([A-Za-z]+;\+;chat|any;\+;)[\w-]+$/.test(guid);
}

const WOULD_MISADDRESS: Problem = {
  code: "address_unsafe",
  message: "BlueBubbles would alter this address and could reach someone else, so nothing was sent",
  fix: "Use the person's phone number, or send from Messages. It affects short codes, and emails with - or +.",
};
const TEXT_FIRST: Problem = {
  code: "send_unavailable",
  message: "BlueBubbles cannot start a conversation with a file",
  fix: "Send a text with it.",
};

async function requestFor({ chat, part }: Parcel, privateApi: boolean): Promise<[path: string, body: object]> {
  if (part.kind === "reaction") {
    if (!privateApi) throw ImsgcError.from(NO_PRIVATE_API);
    const { name, target, remove } = part.reaction;
    return [
      "message/react",
      { chatGuid: chat.guid, selectedMessageGuid: target, reaction: remove ? `-${name}` : name },
    ];
  }
  // Its AppleScript method repeats a send that timed out, so the Private API is used wherever there is one.
  const how = { method: privateApi ? "private-api" : "apple-script", tempGuid: randomUUID() };
  if (!(chat.id && privateApi) && !isScriptable(chat)) throw ImsgcError.from(WOULD_MISADDRESS);
  if (!chat.id) {
    if (part.kind === "file") throw ImsgcError.from(TEXT_FIRST);
    return ["chat/new", { ...how, addresses: [chat.address], service: "iMessage", message: part.payload }];
  }
  const thread = privateApi && part.replyTo ? { selectedMessageGuid: part.replyTo } : {};
  const fields = { ...how, ...thread, chatGuid: chat.guid };
  if (part.kind === "text") return ["message/text", { ...fields, message: part.payload }];
  const form = new FormData();
  const name = basename(part.payload);
  for (const [key, value] of Object.entries({ ...fields, name })) form.set(key, value);
  form.set("attachment", new Blob([await Bun.file(part.payload).bytes()]), name);
  return ["message/attachment", form];
}

/** `lookSoon` asks for the new row to be looked for. The outcome comes from that row, never from the server's reply. */
export function blueBubblesRoute(client: Client, lookSoon: () => void): Route {
  async function attempt(parcel: Parcel): Promise<Handover> {
    let request: [string, object];
    try {
      const { privateApi } = await client.info();
      // The server does not check a GUID before it sends, and guesses at one that Messages does not know.
      if (parcel.chat.id) await client.bytes(`chat/${encodeURIComponent(parcel.chat.guid)}`);
      request = await requestFor(parcel, privateApi);
    } catch (error) {
      return { outcome: "refused", problem: problemOf(error) };
    }
    const done = new AbortController();
    const answered = client.bytes(request[0], { body: request[1], signal: done.signal });
    try {
      await Promise.race([answered, parcel.seen(ROW_WAIT_MS[parcel.part.kind], done.signal)]);
    } catch (error) {
      const problem = problemOf(error);
      if (CERTAINLY_UNSENT.test(problem.code)) return { outcome: "refused", problem };
    } finally {
      done.abort();
    }
    lookSoon();
    return { outcome: "unknown", copied: true };
  }

  return async (parcel) => {
    const handover = await attempt(parcel);
    if (!("problem" in handover) || handover.problem.code !== NO_PRIVATE_API.code) return handover;
    // Its helper has gone since the last probe.
    client.forgetInfo();
    return attempt(parcel);
  };
}
