import { once } from 'node:events';
import { resolve } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { openConnection } from '../load/connection.ts';
import type { CostlyKind } from '../load/costly-user.ts';
import { connectClients, echo, WORKLOADS } from '../load/workloads.ts';
import { type Command, launch, launchServer, pinned, residentBytes, typeScript } from '../rig/processes.ts';
import { format, median, percentile } from '../rig/statistics.ts';
import { BASE_POLICY } from '../subjects/policies.ts';
import { type Gateway, startRedis, startToolgate } from '../subjects/toolgate.ts';
import { upstreamUrl } from '../upstream/index.ts';
import type { Finding, Scenario } from './scenario.ts';

const INTERVAL_MS = 5;
const WARM_UP_SECONDS = 5;
const TOLERANCE = 3;
const KEPT_CONNECTIONS = 64;
/** What Node takes under the chart's limit of 1 GiB. The memory budgets follow from it. */
const HEAP_MB = 512;

const COSTLY: Record<CostlyKind, string> = {
  rules: '32 calls that stay just within the cost budget',
  redaction: '32 calls whose results of 900 KB are redacted',
  progress: '32 calls that each report progress 2,000 times',
  state: '500 calls in a conversation with 50 KB of state',
};

const POLICY = {
  ...BASE_POLICY,
  anonymous: true,
  allow: { tools: ['spare_0', 'spare_19'] },
  state: { ...BASE_POLICY.state, seen: [] },
  rules: [
    ...BASE_POLICY.rules,
    { tools: 'lookup_6', require: 'args.ids.all(i, state.seen.exists(s, s == i))' },
    { id: 'approval', tools: 'lookup_7', approve: { roles: 'manager' } },
  ],
  results: [{ tools: 'spare_19', redact: ['secrets', 'cards', 'ibans', 'emails'] }],
  effects: [...BASE_POLICY.effects, { after: 'lookup_5', set: { seen: 'args.ids' } }],
};

/**
 * The times of one user's calls. They start at a steady pace, whether or not earlier ones are answered, so that a
 * stall counts for as long as it lasts. They use kept connections, as an ingress does, and new ones if all are busy.
 */
async function quietUser(gateway: Gateway, until: Promise<unknown>): Promise<number[]> {
  const [client] = await connectClients(gateway, 1);
  const idle = Array.from({ length: KEPT_CONNECTIONS }, () => openConnection(gateway.port));
  const [act, calls] = [echo('echo'), [] as Promise<number>[]];

  async function call(turn: number): Promise<number> {
    const [connection, start] = [idle.shift() ?? openConnection(gateway.port), performance.now()];
    if (client) await act(client, connection, turn, gateway);
    idle.push(connection);
    return performance.now() - start;
  }

  const timer = setInterval(() => calls.push(call(calls.length)), INTERVAL_MS);
  await until.finally(() => clearInterval(timer));
  const times = await Promise.all(calls);
  for (const connection of idle) connection.close();
  return times;
}

/** For what shares a core with the quiet user, whose times must not be those of waiting for that core. */
const whenIdle = (command: Command): Command => ['chrt', '--idle', '0', ...command];

/** Starts a program of `load/` as another user, and waits for its first line. `ended` gives its second. */
async function startNeighbour(gateway: Gateway, user: number, file: string, ...args: string[]) {
  const program: Command = [
    ...typeScript(`load/${file}`),
    `${gateway.port}`,
    await gateway.authorization(user),
    ...args,
  ];
  const child = launch(pinned('load', whenIdle(program)), ['ignore', 'pipe', 'inherit']);
  const lines = createInterface(child.stdout as NodeJS.ReadableStream);
  const failed = once(child, 'exit').then(() => Promise.reject(new Error(`${file} failed`)));
  const nextLine = () => Promise.race([once(lines, 'line'), failed]);
  await nextLine();
  return { ended: nextLine(), stop: () => child.kill('SIGKILL') };
}

async function besideCostly(gateway: Gateway, user: number, kind: CostlyKind): Promise<Finding> {
  const { ended, stop } = await startNeighbour(gateway, user, 'costly-user.ts', kind);
  const times = await quietUser(gateway, ended);
  stop();
  const [middle, tail, rate] = [median(times), percentile(times, 99), Number(await ended)];
  return {
    work: `a quiet user's median and 99th percentile beside ${COSTLY[kind]}`,
    measured: `${format(middle, 2)} ms, ${format(tail, 2)} ms; the other has ${format(rate, 1)} calls a second`,
  };
}

export const neighbour: Scenario = {
  runs: [],
  async judge(_medians, { rounds, seconds, profile }) {
    // An upstream that builds 31 large results stalls all its callers, which no gateway can help.
    const bulk = await launchServer('load', (port) => whenIdle([...typeScript('upstream/http.ts'), port]));
    const upstreams = { main: { url: await upstreamUrl() }, bulk: { url: `http://127.0.0.1:${bulk.port}/spare/0` } };
    const gateway = await startToolgate({ policy: POLICY, upstreams, heapMb: HEAP_MB, store: await startRedis() });
    await (await WORKLOADS.call.prepare(gateway))({ seconds: WARM_UP_SECONDS });
    await quietUser(gateway, sleep(WARM_UP_SECONDS * 1000));
    const alone = await quietUser(gateway, sleep(rounds * seconds * 1000));

    const heavy = await startNeighbour(gateway, 1, 'heavy-user.ts');
    const measured = quietUser(gateway, heavy.ended);
    if (profile) await gateway.profile?.(resolve(profile, 'neighbour.cpuprofile'), () => measured);
    const beside = await measured;
    const peakMb = residentBytes(gateway.pid, 'VmHWM') / 2 ** 20;
    heavy.stop();

    const costly: Finding[] = [];
    for (const kind of Object.keys(COSTLY) as CostlyKind[])
      costly.push(await besideCostly(gateway, costly.length + 2, kind));
    await gateway.stop();

    const [before, during] = [percentile(alone, 99), percentile(beside, 99)];
    return [
      {
        work: "a quiet user's median beside a heavy one, and alone",
        measured: `${format(median(beside), 2)} ms, ${format(median(alone), 2)} ms; peak memory ${format(peakMb)} MB`,
      },
      {
        work: "a quiet user's slowest call beside a heavy one, and alone",
        measured: `${format(Math.max(...beside), 2)} ms, ${format(Math.max(...alone), 2)} ms`,
      },
      {
        work: "a quiet user's 99th percentile beside a heavy one, and alone",
        measured: `${format(during, 2)} ms, ${format(before, 2)} ms: ${format(during / before, 1)}x`,
        target: { text: `${TOLERANCE}x`, met: during <= TOLERANCE * before },
      },
      ...costly,
    ];
  },
};
