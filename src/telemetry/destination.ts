import { constants, write } from 'node:fs';
import { mkdir, open, stat } from 'node:fs/promises';
import { dirname } from 'node:path';
import { promisify } from 'node:util';

/** Somewhere to write that never blocks the event loop. */
export interface Destination {
  /** Resolves to the number of bytes taken, which may be fewer than given. */
  write(bytes: Buffer): Promise<number>;
  close(): Promise<void>;
}

const writeTo = promisify(write);
const APPEND = constants.O_WRONLY | constants.O_APPEND | constants.O_CREAT | constants.O_NONBLOCK;

/** Goes round `process.stdout.write`, which stalls the process on a slow file or terminal. */
export const standardOutput = (): Destination => ({
  write: async (bytes) => (await writeTo(process.stdout.fd, bytes)).bytesWritten,
  close: async () => {},
});

/** Appends to the file that has this path at the time, so rotating it needs no signal. Rejects if it cannot be opened. */
export async function openFile(path: string): Promise<Destination> {
  let file = await openForAppend(path);
  return {
    async write(bytes) {
      const atPath = await stat(path, { bigint: true }).catch(() => undefined);
      if (atPath?.ino !== file.ino || atPath.dev !== file.dev) {
        const rotated = file;
        file = await openForAppend(path);
        await rotated.handle.close();
      }
      return (await file.handle.write(bytes)).bytesWritten;
    },
    close: () => file.handle.close(),
  };
}

async function openForAppend(path: string) {
  await mkdir(dirname(path), { recursive: true });
  const handle = await open(path, APPEND, 0o640);
  const { ino, dev } = await handle.stat({ bigint: true });
  return { handle, ino, dev };
}
