import { LRUCache } from 'lru-cache';
import { type Change, type Entry, openDatabase } from './database.ts';
import { openJournal } from './journal.ts';

const CACHE_CHARACTERS = 4 * 2 ** 20;
const ENTRY_OVERHEAD = 300;
const ABSENT: Entry = { expiresAt: 0 };

export const liveValue = (entry: Entry | undefined): string | undefined =>
  entry?.value !== undefined && entry.expiresAt > Date.now() ? entry.value : undefined;

/** Records that change at once, in the journal and in memory, and reach the database at the next checkpoint. */
export async function openTable(folder: string) {
  const database = openDatabase(folder);
  const journal = openJournal(folder, database.savedCommits());
  await database.save(journal.recover(), journal.commits());
  journal.clear();

  const unsaved = new Map<string, Entry>();
  const recent = new LRUCache<string, Entry>({
    maxSize: CACHE_CHARACTERS,
    sizeCalculation: ({ value = '' }) => value.length + ENTRY_OVERHEAD,
  });
  let lastCheckpointSaved = true;

  return {
    get(key: string): string | undefined {
      let entry = recent.get(key);
      if (!entry) {
        entry = unsaved.get(key) ?? database.get(key) ?? ABSENT;
        recent.set(key, entry);
      }
      return liveValue(entry);
    },

    /** Once it returns, the changes outlive the process. If it throws, none was made. */
    apply(changes: Change[]): void {
      journal.append(changes);
      for (const [key, entry] of changes) {
        unsaved.set(key, entry);
        recent.set(key, entry);
      }
    },

    /** Not to be called while another is under way. */
    async checkpoint(): Promise<void> {
      const changes = [...unsaved];
      if (lastCheckpointSaved && changes.length > 0) journal.turn();
      lastCheckpointSaved = false;
      await database.save(changes, journal.commits());
      lastCheckpointSaved = true;
      for (const [key, entry] of changes) if (unsaved.get(key) === entry) unsaved.delete(key);
    },

    close(): Promise<void> {
      journal.close();
      return database.close();
    },
  };
}
