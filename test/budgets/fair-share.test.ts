import { expect, test } from 'vitest';
import { nextBatch } from '../../src/common/batch.ts';
import { fairTurn } from '../../src/server/fair-share.ts';

/** The names of the messages in the order in which they go, with a `|` for each turn of the event loop. */
async function orderOf(messages: [user: string, bytes: number, name: string][]) {
  const order: string[] = [];
  let isOver = false;
  const all = Promise.all(
    messages.map(([user, bytes, name]) => Promise.resolve(fairTurn(user, bytes)).then(() => order.push(name))),
  );
  void all.then(() => {
    isOver = true;
  });
  while (!isOver) await nextBatch().then(() => order.push('|'));
  for (let rested = 0; rested < 10; rested++) await nextBatch();
  return order.join('').split('|').filter(Boolean);
}

const from = (user: string, count: number, bytes = 100) => Array(count).fill([user, bytes, user]);

test('a user who is served alone is never held up', async () => {
  expect(await orderOf(from('a', 100))).toEqual(['a'.repeat(100)]);
});

test("one user's flood is spread over many turns, and another's message goes in the first", async () => {
  const turns = await orderOf([...from('q', 1), ...from('h', 200), ...from('b', 1)]);
  expect([...turns[0]].sort().join('')).toBe(`b${'h'.repeat(16)}q`);
  expect(turns).toHaveLength(13);
});

test('a user who catches up on small messages does not rest in between', async () => {
  await orderOf(from('q', 1));
  let turns = 0;
  let isOver = false;
  void Promise.all(from('h', 48).map(([user, bytes]) => fairTurn(user, bytes))).then(() => {
    isOver = true;
  });
  for (; !isOver; turns++) await nextBatch();
  expect(turns).toBeLessThanOrEqual(3);
  await nextBatch();
});

test("large messages take a turn each, and a user's messages keep their order", async () => {
  const messages = [8e6, 100, 2e6, 70_000, 100, 100].map((bytes, index) => ['h', bytes, String(index)]);
  expect(await orderOf([...from('q', 1), ...messages])).toEqual(['q0', '1', '2', '3', '45']);
});

test('the queue is bounded, so that the rest of a flood is refused at once', async () => {
  const turns = await orderOf([...from('q', 1), ...from('h', 5000)]);
  expect(turns).toHaveLength(128);
  expect(turns.join('')).toHaveLength(5001);
});
