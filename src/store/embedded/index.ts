import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { inBatches, nextBatch } from '../../common/batch.ts';
import type { Logger } from '../../telemetry/types.ts';
import { createHealth } from '../health.ts';
import { onlyChecks, type Store, StoreUnavailable, type Write } from '../store.ts';
import { claimFolder } from './claim.ts';
import { type Entry, NEVER } from './database.ts';
import { liveValue, openTable } from './table.ts';

const CHECKPOINT_MS = 100;
const RETRY_MS = 1000;

/** LMDB takes keys of 1,978 bytes. A longer one, once in the journal, would fail every checkpoint. */
const LONGEST_KEY = 600;

function keyOf(partition: string, name: string): string {
  const key = `${partition} ${name}`;
  if (key.length > LONGEST_KEY) throw new StoreUnavailable(`a key is longer than ${LONGEST_KEY} characters`);
  return key;
}

const entryOf = ({ value, ttlMs }: Write): Entry => ({
  value,
  expiresAt: ttlMs === undefined ? NEVER : Math.min(Date.now() + ttlMs, NEVER),
});

/** A store in a folder, for one process. */
export async function openEmbeddedStore(folder: string, log: Logger): Promise<Store> {
  const created = mkdirSync(folder, { recursive: true, mode: 0o700 });
  // The folder will hold signing keys, and by default it is inside someone's project.
  if (created) writeFileSync(join(folder, '.gitignore'), '*\n', { mode: 0o600 });
  const release = await claimFolder(folder);
  const table = await openTable(folder).catch(async (error: Error) => {
    await release();
    throw new Error(`Cannot open the store in ${folder}: ${error.message}`);
  });
  const health = createHealth(log);
  let closing: Promise<void> | undefined;
  let checkpointing: Promise<void> | undefined;
  let timer: NodeJS.Timeout | undefined;

  const checkpoint = () => table.checkpoint().then(health.worked, health.failed);

  function planCheckpoint(): void {
    const run = () => {
      checkpointing = checkpoint().then(planCheckpoint);
    };
    timer = setTimeout(run, health.isUp() ? CHECKPOINT_MS : RETRY_MS).unref();
  }
  planCheckpoint();

  async function close(): Promise<void> {
    await nextBatch();
    await checkpointing;
    clearTimeout(timer);
    await checkpoint();
    await table.close();
    await release();
  }

  function assertOpen(): void {
    if (closing) throw new StoreUnavailable('the store is closed');
  }

  /** One journal line serves all the commits of a tick. Each sees those before it, and no reader sees any until then. */
  const commit = inBatches((commits: { keys: string[]; writes: Write[] }[]) => {
    // While checkpoints fail, more commits would only pile up in memory.
    if (!health.isUp()) throw new StoreUnavailable(`cannot write to ${folder}`);
    const staged = new Map<string, Entry>();
    const current = (key: string): string | undefined =>
      staged.has(key) ? liveValue(staged.get(key)) : table.get(key);
    const results = commits.map(({ keys, writes }) => {
      if (keys.some((key, at) => current(key) !== writes[at]?.expected)) return false;
      writes.forEach((write, at) => {
        if (!onlyChecks(write)) staged.set(keys[at] as string, entryOf(write));
      });
      return true;
    });
    try {
      if (staged.size > 0) table.apply([...staged]);
    } catch (error) {
      throw health.failed(error);
    }
    return results;
  });

  return {
    async read(partition, names) {
      assertOpen();
      return names.map((name) => table.get(keyOf(partition, name)));
    },

    async commit(partition, writes) {
      assertOpen();
      return await commit({ keys: writes.map(({ name }) => keyOf(partition, name)), writes });
    },

    // There is no other replica to reach or to hear from.
    async publish() {},
    async subscribe() {},

    healthy: () => !closing && health.isUp(),
    close: () => (closing ??= close()),
  };
}
