import type { Receipt } from "../conversation/post";
import type { Handler } from "./command";
import { connect, report } from "./daemon-access";
import { reportReceipt } from "./writing";

export const react: Handler = async (invocation) => {
  const { words, text, flag } = invocation;
  const args = { chat: text("to") ?? "me", reaction: words[0], guid: text("guid"), remove: flag("remove") };
  const receipt = await connect(invocation).tool<Receipt>("imessage_react", args);
  const unchanged = receipt.status === "sent" && receipt.note;
  return unchanged ? report(invocation, receipt, () => unchanged) : reportReceipt(invocation, receipt);
};
