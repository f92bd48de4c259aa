import { SECOND } from "../time";
import type { System } from "./system";

export const IOREG = "/usr/sbin/ioreg";
const PRESENT_WITHIN_MS = 30 * SECOND;

/** Whether someone has touched this Mac's keyboard or mouse just now. False where that cannot be told. */
export async function isAtKeyboard(system: System): Promise<boolean> {
  const result = await system
    .run(IOREG, ["-r", "-d", "1", "-c", "IOHIDSystem"], { timeoutMs: SECOND })
    .catch(() => undefined);
  const idleNanoseconds = /"HIDIdleTime" = (\d+)/.exec(result?.stdout ?? "")?.[1];
  return idleNanoseconds !== undefined && Number(idleNanoseconds) / 1e6 < PRESENT_WITHIN_MS;
}
