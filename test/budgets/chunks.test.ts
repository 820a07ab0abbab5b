import { randomBytes } from 'node:crypto';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { nextBatch } from '../../src/common/batch.ts';
import { joinChunks, LARGE_BYTES } from '../../src/common/chunks.ts';

const bytes = randomBytes(4 * LARGE_BYTES);

function cut(sizes: number[]) {
  let end = 0;
  const chunks = sizes.map((size) => {
    end += size;
    return bytes.subarray(end - size, end);
  });
  return [chunks, Math.min(end, bytes.length)] as const;
}

test('chunks of any sizes are joined in their order', async () => {
  const sizes = fc.array(fc.oneof(fc.nat(100), fc.nat(LARGE_BYTES)), { maxLength: 12 });
  const joinsWhole = fc.asyncProperty(sizes, async (given) => {
    const [chunks, size] = cut(given);
    expect((await joinChunks(chunks, size)).equals(bytes.subarray(0, size))).toBe(true);
  });
  await fc.assert(joinsWhole, { seed: 1 });
});

test('a large message is joined over several turns of the event loop', async () => {
  let turns = 0;
  let isJoined = false;
  void Promise.resolve(joinChunks(...cut(Array(64).fill(LARGE_BYTES / 16)))).then(() => {
    isJoined = true;
  });
  for (; !isJoined; turns++) await nextBatch();
  expect(turns).toBeGreaterThanOrEqual(4);
});
