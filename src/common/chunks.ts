import { nextBatch } from './batch.ts';

/** Handling this many bytes in one piece holds up other requests by a millisecond or more. */
export const LARGE_BYTES = 2 ** 20;

/** `Buffer.concat`, but other requests go on while a large message is copied. */
export function joinChunks(chunks: Buffer[], size: number): Buffer | Promise<Buffer> {
  if (chunks.length === 1) return chunks[0] as Buffer;
  return size <= LARGE_BYTES ? Buffer.concat(chunks, size) : joinInTurns(chunks, size);
}

async function joinInTurns(chunks: Buffer[], size: number): Promise<Buffer> {
  const whole = Buffer.allocUnsafe(size);
  for (let start = size, pausedAt = size; chunks.length > 0; ) {
    const chunk = chunks.pop() as Buffer;
    start -= chunk.length;
    whole.set(chunk, start);
    if (pausedAt - start < LARGE_BYTES) continue;
    pausedAt = start;
    await nextBatch();
  }
  return whole;
}
