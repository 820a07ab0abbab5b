import fc from 'fast-check';
import { beforeEach, expect, test, vi } from 'vitest';
import { nextBatch } from '../../src/common/batch.ts';
import { Share } from '../../src/common/fair-share.ts';

// Time passes only as steps and rests say, so nothing here depends on the machine's speed.
const clock = vi.hoisted(() => ({ now: 0, restedMs: 0 }));
vi.mock('node:timers/promises', async (original) => {
  const timers = await original<typeof import('node:timers/promises')>();
  async function rest(ms: number) {
    await timers.setImmediate();
    clock.now += ms;
    clock.restedMs += ms;
  }
  return { ...timers, setTimeout: rest };
});
vi.spyOn(performance, 'now').mockImplementation(() => clock.now);

let heavy: Share;
const contend = () => new Share().pace(() => {});

function spend(ms: number) {
  clock.now += ms;
}

beforeEach(async () => {
  heavy = new Share();
  heavy.pace(() => {});
  spend(60_000);
  clock.restedMs = 0;
  await nextBatch();
});

/** How many of the jobs call `done` in each turn of the event loop. */
async function perTurn(count: number, job: (done: () => void) => unknown) {
  const turns = [0];
  let left = count;
  const done = () => {
    turns[turns.length - 1]++;
    left--;
  };
  const tick = () => left > 0 && turns.push(0) && setImmediate(tick);
  setImmediate(tick);
  await Promise.all(Array.from({ length: count }, () => job(done)));
  return turns.filter(Boolean);
}

const stepsOf = (ms: number, count: number) => perTurn(count, (done) => heavy.pace(() => spend(ms) ?? done()));

test('ordinary steps of a user who is served alone go at once', async () => {
  expect(await stepsOf(0.01, 150)).toEqual([150]);
});

test('a flood of ordinary steps is spread over turns, and never leaves the thread idle', async () => {
  contend();
  const turns = await stepsOf(0.01, 1000);
  expect([Math.max(...turns), clock.restedMs]).toEqual([48, 0]);
  expect(turns.length).toBeLessThan(30);
});

test('costly steps take a turn each, even for a user who is served alone', async () => {
  expect(await stepsOf(80, 10)).toEqual(Array(10).fill(1));
  expect(clock.restedMs).toBeCloseTo(9 * 8);
});

test.each([80, 3000])("steps of %i ms take half of a contended thread, and another user's goes at once", async (ms) => {
  const steps = Array.from({ length: 100 }, () => heavy.pace(() => contend() ?? spend(ms)));
  expect(new Share().pace(() => 'now')).toBe('now');
  await Promise.all(steps);
  expect(clock.restedMs / (100 * ms)).toBeCloseTo(1, 1);
});

test('what queued steps set off counts as theirs', async () => {
  contend();
  const turns = await perTurn(148, async (done) => {
    await heavy.pace(() => {});
    if (heavy.backlog < 100) spend(3);
    done();
  });
  expect(turns.slice(-90)).toEqual(Array(90).fill(1));
  expect(clock.restedMs).toBeGreaterThan(200);
});

test('bytes count, though they take no time that shows', async () => {
  contend();
  const turns = await perTurn(40, async (done) => done(await heavy.received(64 * 1024)));
  expect(Math.max(...turns)).toBe(4);
});

test('work that cannot wait goes at once, and later steps pay for it', async () => {
  contend();
  for (let piece = 0; piece < 2000; piece++) expect(heavy.timed(() => spend(0.05) ?? piece)).toBe(piece);
  await heavy.pace(() => {});
  expect(clock.restedMs).toBeCloseTo(50);
});

test("each step runs once, in its user's order, and gives its own result or error", async () => {
  const step = fc.record({ user: fc.nat(2), ms: fc.constantFrom(0, 0.05, 2, 90), fails: fc.boolean() });
  const holds = fc.asyncProperty(fc.array(step, { maxLength: 200, size: 'max' }), async (steps) => {
    const [shares, ran] = [
      [new Share(), new Share(), new Share()],
      [[], [], []],
    ];
    const results = steps.map(async ({ user, ms, fails }, at) =>
      shares[user].pace(() => {
        ran[user].push(at);
        spend(ms);
        if (fails) throw at;
        return at;
      }),
    );
    expect(await Promise.allSettled(results)).toEqual(
      steps.map(({ fails }, at) => (fails ? { status: 'rejected', reason: at } : { status: 'fulfilled', value: at })),
    );
    expect(ran).toEqual(shares.map((_, user) => steps.flatMap((each, at) => (each.user === user ? [at] : []))));
  });
  await fc.assert(holds, { seed: 1 });
});
