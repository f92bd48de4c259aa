/** The thread that parses mail, so that no message, however large or odd, holds up the daemon. */
import type { MessageFile } from "../mail/file-source";
import { readBody, readMessageId, shelve } from "./mail-letters";

export type Job = { read: "body" | "messageId"; stems: string[] } | { read: "shelves"; files: MessageFile[] };

declare const self: Worker;

self.onmessage = async ({ data: job }: MessageEvent<Job>) => {
  if (job.read !== "shelves")
    return self.postMessage(await (job.read === "body" ? readBody : readMessageId)(job.stems));
  const loaded = await shelve(job.files);
  const buffers = loaded.shelves.flatMap(({ ids, sketch }) => [ids.buffer, sketch!.ids.buffer] as ArrayBuffer[]);
  self.postMessage(loaded, buffers);
};
