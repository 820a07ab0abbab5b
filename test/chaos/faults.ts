import { writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Deployment } from './deployment.ts';
import { policy } from './policy.ts';
import { createRandom, type Random } from './random.ts';

type Fault = (deployment: Deployment, random: Random, count: number) => unknown;

/** Lanes run side by side, and each plays its faults in turn. */
const LANES: Record<string, Fault>[] = [
  {
    async 'replica killed'({ replicas, startReplica }, random) {
      const index = random.between(0, 2);
      await replicas[index].stop('SIGKILL');
      replicas[index] = await startReplica();
    },
    async 'policy broken, then edited'({ files, replicas }, _random, count) {
      for (const text of ['allow: { tools: "*" }\nrules: [', policy(count)]) {
        writeFileSync(files.policyFile, text);
        for (const { child } of replicas) child.kill('SIGHUP');
        await sleep(300);
      }
    },
  },
  {
    async 'Redis paused'({ redis }, random, count) {
      redis.pause();
      // Every other pause outlasts the store's time-out, so that commits land after their sender gave up.
      await sleep(count % 2 ? random.between(2200, 3500) : random.between(100, 1500));
      redis.resume();
    },
    async 'Redis killed'({ redis }, random) {
      await redis.kill();
      await sleep(random.between(0, 1000));
      await redis.start();
    },
  },
  { 'upstream connections dropped': ({ shop }) => shop.dropConnections() },
];

/** Causes faults until `enough` holds and each kind has happened. Resolves, with all repaired, to how many there were. */
export async function causeFaults(deployment: Deployment, seed: number, enough: () => boolean) {
  const counts: Record<string, number> = {};
  async function play(lane: Record<string, Fault>, index: number) {
    const random = createRandom(seed, `lane ${index}`);
    do {
      for (const [name, fault] of Object.entries(lane)) {
        counts[name] = (counts[name] ?? 0) + 1;
        // A short run gets to each fault soon. A long one leaves calm enough for most calls to be judged.
        await sleep(random.between(1000, Math.min(2500 * counts[name], 15_000)));
        await fault(deployment, random, counts[name]);
      }
    } while (!enough());
  }
  await Promise.all(LANES.map(play));
  return counts;
}
