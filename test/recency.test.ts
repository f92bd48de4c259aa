import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { toStamp } from "../src/messages/apple-time";
import { DAY, MINUTE, OPEN_RULES, TestMac } from "./support";

const anyChange = fc.record({
  change: fc.constantFrom(
    "write",
    "write",
    "backfill",
    "schedule",
    "delete",
    "delete newest",
    "recover",
    "wait",
    "rebuild",
  ),
  which: fc.nat(),
  look: fc.boolean(),
});

test("however chats gain and lose rows, they are listed as a plain scan orders them", async () => {
  await using mac = new TestMac(OPEN_RULES);
  const app = mac.messages;
  const chats = Array.from({ length: 12 }, (_, n) => app.direct(`+1303555010${n % 10}`, n < 10 ? "iMessage" : "SMS"));
  const agent = await mac.startAgent("api");
  const deleted = [];
  const remove = (order) => {
    const join = app.db.query(`SELECT * FROM chat_message_join ORDER BY ${order} LIMIT 1`).get();
    if (!join) return;
    app.db.run("DELETE FROM chat_message_join WHERE message_id = ?", [join.message_id]);
    deleted.push(join.message_id, join.chat_id);
  };
  for (const { change, which, look } of await fc.sample(anyChange, { seed: 5, numRuns: 400 })) {
    const write = (offset) => app.write(chats[which % chats.length], "x", { at: app.now() + offset });
    ({
      write: () => write(0),
      backfill: () => write(-(which % 5) * DAY),
      schedule: () => write(DAY / 2),
      delete: () => remove(`message_id * ${which} % 101`),
      "delete newest": () => remove(which % 2 ? "rowid DESC" : "message_date DESC"),
      recover: () =>
        deleted.length &&
        app.db.run(
          "INSERT OR IGNORE INTO chat_message_join SELECT ?2, ROWID, date FROM message WHERE ROWID = ?1",
          deleted.splice(0, 2),
        ),
      wait: () => mac.skip(DAY),
      rebuild: () => which % 5 === 0 && app.rebuild(),
    })[change]();
    if (!look) continue;
    const expected = app.db
      .query(
        `SELECT guid FROM chat c ORDER BY (SELECT max(message_date / 1000000) FROM chat_message_join
           WHERE chat_id = c.ROWID AND message_date <= ?) DESC, ROWID DESC LIMIT 3`,
      )
      .all(toStamp(app.now() + MINUTE));
    expect((await agent.call("imessage_chats", { limit: 3 })).chats).toMatchObject(expected);
  }
});
