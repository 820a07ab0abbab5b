import { hash } from 'node:crypto';

/** A repeatable stream of choices. Each actor has its own, so that timing does not change what it does. */
export function createRandom(seed: number, actor: string) {
  let drawn = 0;
  const next = () => hash('sha1', `${seed} ${actor} ${drawn++}`, 'buffer').readUInt32BE() / 2 ** 32;
  const between = (least: number, most: number) => least + Math.floor(next() * (most - least + 1));
  return { between, pick: <T>(items: readonly T[]) => items[between(0, items.length - 1)] as T };
}

export type Random = ReturnType<typeof createRandom>;
