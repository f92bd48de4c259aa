import { z } from "zod";
import type { Scope } from "../conversation/scope";
import { ImsgcError } from "../errors";
import type { Chat } from "../messages/directory";
import type { Attachment } from "../messages/message";
import { maskOneTimeCodes } from "../messages/one-time-codes";
import { shortText, tool } from "./tool";

function find(scope: Scope, guid: string): { read: Chat[]; file: Attachment } {
  for (const message of scope.store.byAttachment(guid)) {
    const chat = scope.readableChat(message.chatId);
    const file = message.attachments.find((one) => one.guid === guid);
    if (chat && file) return { read: [chat], file };
  }
  throw new ImsgcError("attachment_not_found", "No attachment that you may read has that guid", {
    fix: "Use a `guid` from a message's `attachments`, not the message's own.",
  });
}

export const attachment = tool({
  name: "imessage_attachment",
  description: "Get an attachment: an image as an image, a text file as text, anything else as a path.",
  input: z.strictObject({ guid: shortText.describe("From a message's `attachments`") }),
  capability: "read",
  target: ({ guid }, { scope }) => find(scope, guid),
  async run(_input, { file }, { backend }) {
    const { guid, name, type, bytes } = file;
    const content = await backend.attachment(file);
    return {
      guid,
      name,
      type,
      bytes,
      ...content,
      text: content.text?.replace(/.+/g, (line) => maskOneTimeCodes(line, [], false)),
    };
  },
});
