import { closeSync, constants, fstatSync, openSync, readSync } from "node:fs";

/** Up to the last `most` bytes of a file, and its whole size. A named pipe cannot make it wait. */
export function tailOf(path: string, most: number): { tail: Buffer; size: number } {
  const descriptor = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
  try {
    const { size } = fstatSync(descriptor);
    const tail = Buffer.allocUnsafe(Math.min(size, most));
    return { tail: tail.subarray(0, readSync(descriptor, tail, 0, tail.length, size - tail.length)), size };
  } finally {
    closeSync(descriptor);
  }
}
