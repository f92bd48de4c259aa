/** Reads the property lists beside a message: its edits, and its link preview, app message, poll or vote. */
import { parseBuffer, UID } from "bplist-parser";

type Dictionary = Record<string, unknown>;

export interface Link {
  url: string;
  title?: string;
  summary?: string;
}

export interface Payload {
  link?: Link;
  /** What the bubble of an app message says. */
  summary?: string;
  poll?: { title?: string; options: { id: string; text: string }[] };
  /** The options that the sender now votes for. */
  votes?: string[];
}

const latin1 = new TextDecoder("latin1");

function parsePlist(bytes: Uint8Array): Dictionary {
  try {
    return Object(parseBuffer(Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length))[0]);
  } catch {
    // Handwriting and Digital Touch payloads are not plists.
    return {};
  }
}

function listOf(value: unknown): unknown[] {
  return Array.isArray(value) ? value : [];
}

function textOf(value: unknown): string | undefined {
  return typeof value === "string" && value !== "" ? value : undefined;
}

export function decodeRevisions(summaryInfo: Uint8Array): { edited: boolean; unsentParts: number[] } {
  // Nearly every row has one of these lists, and parsing it costs more than the rest of the row. Few have the keys.
  const { ep, ec, rp } = /ep|ec|rp/.test(latin1.decode(summaryInfo)) ? parsePlist(summaryInfo) : ({} as Dictionary);
  return {
    edited: listOf(ep).length > 0 || Object.keys(Object(ec)).length > 0,
    unsentParts: listOf(rp).filter((part) => typeof part === "number"),
  };
}

export function decodeTranscript(userInfo: Uint8Array): string | undefined {
  return textOf(parsePlist(userInfo)["audio-transcription"]);
}

/** Follows keys from the root of a keyed archive. Only the path is resolved, so cycles cost nothing. */
function archiveReader(bytes: Uint8Array): (...path: string[]) => unknown {
  const archive = parsePlist(bytes);
  const objects = listOf(archive.$objects);
  const resolve = (value: unknown): unknown => (value instanceof UID ? value.UID && objects[value.UID] : value);
  const child = (parent: unknown, key: string): unknown => {
    const node: Dictionary = Object(parent);
    const index = listOf(node["NS.keys"]).findIndex((candidate) => resolve(candidate) === key);
    return resolve(index < 0 ? node[key] : listOf(node["NS.objects"])[index]);
  };
  return (...path) => {
    const value = path.reduce(child, child(archive.$top, "root"));
    return child(value, "NS.relative") ?? child(value, "NS.string") ?? value;
  };
}

function decodePoll(url: string): Payload {
  try {
    const { item } = JSON.parse(Buffer.from(url.slice("data:,".length).split("?")[0]!, "base64").toString());
    if (item.votes) return { votes: item.votes.map((vote: Dictionary) => String(vote.voteOptionIdentifier)) };
    const options = item.orderedPollOptions.map((option: Dictionary) => ({
      id: String(option.optionIdentifier),
      text: String(option.text),
    }));
    return { poll: { title: textOf(item.title), options } };
  } catch {
    return {};
  }
}

export function decodePayload(bytes: Uint8Array): Payload {
  const read = archiveReader(bytes);
  const text = (...path: string[]): string | undefined => textOf(read(...path));
  for (const key of ["richLinkMetadata", "metadata"]) {
    const url = text(key, "URL") ?? text(key, "originalURL");
    if (url) return { link: { url, title: text(key, "title"), summary: text(key, "summary") } };
  }
  const url = text("URL");
  const summary = text("ldtext") ?? text("userInfo", "caption") ?? text("an");
  return { summary, ...(url?.startsWith("data:,") ? decodePoll(url) : {}) };
}
