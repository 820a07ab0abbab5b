import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Logger } from '../../telemetry/types.ts';
import { createHealth } from '../health.ts';
import { onlyChecks, type Store, StoreUnavailable, type Write } from '../store.ts';
import { claimFolder } from './claim.ts';
import { type Change, NEVER } from './database.ts';
import { openTable } from './table.ts';

const CHECKPOINT_MS = 100;
const RETRY_MS = 1000;

/** LMDB takes keys of 1,978 bytes. A longer one, once in the journal, would fail every checkpoint. */
const LONGEST_KEY = 600;

function keyOf(partition: string, name: string): string {
  const key = `${partition} ${name}`;
  if (key.length > LONGEST_KEY) throw new StoreUnavailable(`a key is longer than ${LONGEST_KEY} characters`);
  return key;
}

const changeOf = (partition: string, { name, value, ttlMs }: Write): Change => [
  keyOf(partition, name),
  { value, expiresAt: ttlMs === undefined ? NEVER : Math.min(Date.now() + ttlMs, NEVER) },
];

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
    await checkpointing;
    clearTimeout(timer);
    await checkpoint();
    await table.close();
    await release();
  }

  function assertOpen(): void {
    if (closing) throw new StoreUnavailable('the store is closed');
  }

  return {
    async read(partition, names) {
      assertOpen();
      return names.map((name) => table.get(keyOf(partition, name)));
    },

    async commit(partition, writes) {
      assertOpen();
      // While checkpoints fail, more commits would only pile up in memory.
      if (!health.isUp()) throw new StoreUnavailable(`cannot write to ${folder}`);
      if (writes.some(({ name, expected }) => table.get(keyOf(partition, name)) !== expected)) return false;
      const changes = writes.filter((write) => !onlyChecks(write)).map((write) => changeOf(partition, write));
      try {
        if (changes.length > 0) table.apply(changes);
      } catch (error) {
        throw health.failed(error);
      }
      return true;
    },

    // There is no other replica to reach or to hear from.
    async publish() {},
    async subscribe() {},

    healthy: () => !closing && health.isUp(),
    close: () => (closing ??= close()),
  };
}
