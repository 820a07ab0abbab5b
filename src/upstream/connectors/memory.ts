import { readdir, readFile } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { Fault } from '../fault.ts';
import type { ConnectionPool } from './pool.ts';

// Children share the gateway's memory limit, and the kernel kills the whole container when they pass it together. So
// the children of all upstreams have one budget. Only Linux says what a process takes; elsewhere the estimate stands.

/** What a process is taken to need until one of its upstream has been measured. */
const FIRST_ESTIMATE = 64 * 2 ** 20;
const SWEEP_MS = 2000;
const MEASUREMENT_FRESH_MS = 250;
/** How long a start waits for a busy process to become idle. */
const WAIT_MS = 2000;
const RECHECK_MS = 50;

/** One process's share of the budget. */
export interface Reservation {
  /** The process has started and answered. From now on it counts by what it really takes. */
  measure(pid: number | undefined): void;
  release(): void;
}

interface Child {
  upstream: { estimate: number };
  bytes: number;
  starting: boolean;
  pid?: number;
}

const children = new Set<Child>();
const pools = new Set<ConnectionPool>();
let sweeper: NodeJS.Timeout | undefined;
let measurement: { at: number; done: Promise<void> } | undefined;
let queue: Promise<unknown> = Promise.resolve();

/** Lets the pool's idle processes be stopped to make room, until the function returned is called. */
export function evictFrom(pool: ConnectionPool): () => void {
  pools.add(pool);
  return () => void pools.delete(pool);
}

/** Returns the function that reserves memory for one more process of an upstream. It stops idle ones if need be. */
export function createMemoryBudget(budget: number): () => Promise<Reservation> {
  const upstream = { estimate: FIRST_ESTIMATE };

  async function reserve(deadline: number): Promise<Reservation> {
    while (!(await makeRoom(budget, upstream))) {
      // A process that is starting will soon be idle and can then be stopped, so the wait begins after its start.
      if ([...children].some(({ starting }) => starting)) deadline = Date.now() + WAIT_MS;
      if (Date.now() > deadline) {
        const message = `The gateway has no memory for another process (limits.processes.memory, ${Math.round(budget / 2 ** 20)} MiB)`;
        throw new Fault('not_sent', message, { retryAfterMs: WAIT_MS });
      }
      await sleep(RECHECK_MS);
    }
    const child: Child = { upstream, bytes: upstream.estimate, starting: true };
    children.add(child);
    return {
      measure(pid) {
        Object.assign(child, { pid, starting: false });
        // The last measurement knows this process only by its estimate.
        measurement = undefined;
        sweeper ??= setInterval(() => inTurn(() => makeRoom(budget)), SWEEP_MS).unref();
      },
      release() {
        children.delete(child);
        if (children.size > 0) return;
        clearInterval(sweeper);
        sweeper = undefined;
      },
    };
  }

  return () => {
    const deadline = Date.now() + WAIT_MS;
    return inTurn(() => reserve(deadline));
  };
}

function inTurn<T>(work: () => Promise<T>): Promise<T> {
  const done = queue.then(work);
  queue = done.catch(() => undefined);
  return done;
}

/** Stops idle processes, the one idle longest first, until the rest fit with one more of `upstream`. Says whether they do. */
async function makeRoom(budget: number, upstream?: Child['upstream']): Promise<boolean> {
  if (!measurement || Date.now() - measurement.at > MEASUREMENT_FRESH_MS)
    measurement = { at: Date.now(), done: measureAll() };
  await measurement.done;
  const bytes = budget - (upstream?.estimate ?? 0);
  while (children.size > 0 && [...children].reduce((sum, child) => sum + child.bytes, 0) > bytes) {
    const [idlest] = [...pools].flatMap((pool) => pool.idlest() ?? []).sort((a, b) => a.usedAt - b.usedAt);
    if (!idlest) return false;
    await idlest.close();
  }
  return true;
}

async function measureAll(): Promise<void> {
  for (const child of children) {
    const bytes = child.pid === undefined ? 0 : await bytesOfTree(String(child.pid));
    if (bytes > 0) child.bytes = bytes;
  }
  // The next process of an upstream is taken to need what its present ones do, on average.
  const measured = [...children].filter(({ pid }) => pid !== undefined);
  for (const upstream of new Set(measured.map((child) => child.upstream))) {
    const own = measured.filter((child) => child.upstream === upstream);
    upstream.estimate = own.reduce((sum, { bytes }) => sum + bytes, 0) / own.length;
  }
}

const read = (path: string): Promise<string> => readFile(path, 'utf8').catch(() => '');

/** The memory that a process and its descendants hold for themselves. Mapped files are shared, and do not count. */
async function bytesOfTree(pid: string): Promise<number> {
  const status = await read(`/proc/${pid}/status`);
  let bytes = [...status.matchAll(/^Rss(?:Anon|Shmem):\s+(\d+)/gm)].reduce(
    (sum, [, kib]) => sum + Number(kib) * 1024,
    0,
  );
  for (const thread of await readdir(`/proc/${pid}/task`).catch(() => [])) {
    for (const child of (await read(`/proc/${pid}/task/${thread}/children`)).match(/\d+/g) ?? [])
      bytes += await bytesOfTree(child);
  }
  return bytes;
}
