import type { Check } from "../checks";
import { problemOf } from "../errors";
import { duration, within } from "../time";

type Found = Check | Check[];

/** Runs one part of the doctor. If it throws or hangs, that is reported under `id`, and the other parts go on. */
export function checksWithin(ms: number): (id: string, run: () => Found | Promise<Found>) => Promise<Check[]> {
  const stuck = {
    detail: `There was no answer in ${duration(ms)}`,
    fix: "Run `imsgc service restart`. With no service, end the `imsgc daemon` process.",
  };
  return async (id, run) => {
    try {
      return [(await within<Found>(ms, run())) ?? { id, status: "fail" as const, ...stuck }].flat();
    } catch (error) {
      const { message, fix } = problemOf(error);
      return [{ id, status: "fail", detail: message, fix }];
    }
  };
}
