import { join } from 'node:path';
import { open, type RootDatabase } from 'lmdb';

/** A record as of a commit. One without a `value` was deleted. */
export interface Entry {
  value?: string;
  /** Milliseconds since 1970. */
  expiresAt: number;
}

export type Change = [key: string, entry: Entry];

export const NEVER = Number.MAX_SAFE_INTEGER;

/** A record's key always holds a space, so this one is free. */
const SAVED_COMMITS = 'commits';
const SWEEP_AT_LEAST = 100;

/** An LMDB file for its owner only. A record's version is the time at which it expires. */
export function openFile(folder: string, name: string): RootDatabase<string, string> {
  const options = { path: join(folder, name), permissionsMode: 0o600, overlappingSync: false, mapSize: 2 ** 30 };
  return open({ ...options, encoding: 'string', useVersions: true });
}

/** The records on disk, as of the last checkpoint. */
export function openDatabase(folder: string) {
  const db = openFile(folder, 'records.mdb');
  let sweptTo: string | undefined;

  /** Looks at the next `limit` records, round and round the database. */
  function findExpired(limit: number): string[] {
    const now = Date.now();
    const range = { start: sweptTo, limit, versions: true, values: false };
    const records = [...db.getRange(range)];
    sweptTo = records.length === limit ? records.at(-1)?.key : undefined;
    return records.filter(({ version = NEVER }) => version <= now).map(({ key }) => key);
  }

  return {
    get(key: string): Entry | undefined {
      const found = db.getEntry(key);
      return found && { value: found.value, expiresAt: found.version ?? NEVER };
    },

    savedCommits: () => Number(db.get(SAVED_COMMITS) ?? 0),

    /** One transaction, flushed to disk. It sweeps twice what it writes, so that expired records cannot pile up. */
    async save(changes: Change[], commits: number): Promise<void> {
      const expired = findExpired(SWEEP_AT_LEAST + 2 * changes.length);
      if (changes.length + expired.length === 0) return;
      await db.batch(() => {
        for (const key of expired) db.remove(key);
        for (const [key, { value, expiresAt }] of changes) {
          if (value === undefined) db.remove(key);
          else db.put(key, value, expiresAt);
        }
        db.put(SAVED_COMMITS, String(commits), NEVER);
      });
    },

    close: () => db.close(),
  };
}
