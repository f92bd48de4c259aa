/** The tools that need no capability. They say nothing of a chat that the caller may not see. */
import { z } from "zod";
import type { Access } from "../conversation/guard";
import { ownersChat } from "../conversation/resolve";
import { ImsgcError, problemOf } from "../errors";
import { explain } from "../policy/policy";
import type { Capability } from "../policy/request";
import { version } from "../version";
import { tool } from "./tool";

const CAPABILITIES: Capability[] = ["read", "mail", "notify", "send", "react", "ask", "new_chat"];
const MAX_CHATS_NAMED = 30;
const nothing = () => ({ nothing: true }) as const;

export const ping = tool({
  name: "imessage_ping",
  description: "Check that imsgc works. Returns how many chats you may read and the owner's chat, or what is wrong.",
  input: z.strictObject({}),
  capability: "none",
  target: nothing,
  run(_input, _target, { access, backend }) {
    const server = `imsgc ${version}`;
    try {
      const [read, notify] = (["read", "notify"] as const).map((capability) => access.objection({ capability }));
      if (read && notify) throw ImsgcError.from(read);
      if (backend.feed?.problem) throw ImsgcError.from(backend.feed.problem);
      return { ok: true, server, chatCount: access.scope.readable.chats.length, ...defaultChat(access) };
    } catch (error) {
      return { ok: false, server, chatCount: 0, defaultChat: null, problem: problemOf(error) };
    }
  },
});

function defaultChat(access: Access): object {
  try {
    return { defaultChat: ownersChat(access.scope).guid };
  } catch (error) {
    return { defaultChat: null, problem: problemOf(error) };
  }
}

export const policy = tool({
  name: "imessage_policy",
  description: "What you may do, why not the rest, the limits on sending, and which chats you may write to.",
  input: z.strictObject({}),
  capability: "none",
  target: nothing,
  run(_input, _target, { access }) {
    const verdicts = CAPABILITIES.map((capability) => ({ capability, problem: access.objection({ capability }) }));
    const may = verdicts.filter(({ problem }) => !problem).map(({ capability }) => capability);
    const mayNot = Object.fromEntries(
      verdicts.flatMap(({ capability, problem }) => (problem ? [[capability, problem.message]] : [])),
    );
    if (access.halt) return { may, mayNot, problem: access.halt };
    // Lists of chats and people, and chat sections, would name what the caller may not see.
    const limits = explain(access.rules.policy)
      .filter(({ when }) => !when || when === `client ${access.origin?.client}`)
      .filter(({ key }) => /^(content|rate|schedule)\.|^approval.mode|^chats.sms|^remote.required/.test(key))
      .map(({ key, value, layer }) => `${key}: ${value} (${layer})`);
    const quiet = access.objection({ outgoing: {} });
    return {
      may,
      mayNot,
      limits,
      quietUntil: quiet?.retryAt,
      sealed: Boolean(access.rules.sealed),
      ...(may.includes("send") && writable(access)),
    };
  },
});

function writable(access: Access): object {
  try {
    const { scope } = access;
    const chats = scope.directory.chats.filter((chat) => scope.may("send", chat));
    const names = new Set(chats.map((chat) => (scope.isOwner(chat) ? "me" : scope.directory.nameOf(chat))));
    return {
      writableChats: names.size > MAX_CHATS_NAMED ? `${names.size} chats; see canSend in imessage_chats` : [...names],
    };
  } catch (error) {
    return { problem: problemOf(error) };
  }
}
