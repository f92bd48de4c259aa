import { MAYA, MINUTE } from "./support";

const EVENING = Date.parse("2027-01-04T21:50:00Z");

/** The Mac that the stored-data fixtures were recorded on, with its clock this many minutes after they began. */
export function furnishForStoredData(mac, minutes) {
  mac.set({ clockOffsetMs: EVENING + minutes * MINUTE - Date.now() });
  const id = mac.messages.insert("chat", {
    guid: "any;+;chat1",
    style: 43,
    chat_identifier: "chat1",
    service_name: "iMessage",
    display_name: "Ship Room",
  });
  mac.messages.insert("chat_handle_join", { chat_id: id, handle_id: mac.messages.handle(MAYA) });
}
