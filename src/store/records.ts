import { hash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { parseJson, stringifyJson } from '../mcp/json.ts';
import { type Key, type Store, StoreUnavailable, type Write } from './store.ts';

/** The format of every stored record. A change to any record's shape raises it and adds a migration to `decode`. */
const FORMAT = 1;

/** Turns text from outside into a part of a key: fixed in length, and never the same for different parts. */
export const digest = (...parts: string[]): string => hash('sha256', JSON.stringify(parts), 'base64url').slice(0, 27);

/** A record that counts against a user's storage starts with a stamp: `{"v":1,"$":"OWNER UNTIL",…`. */
const STAMP_START = `{"v":${FORMAT},"$":"`;

/** Who pays for a record, and until which second since 1970. 0 stands for a record that never expires. */
export interface Stamp {
  owner: string;
  until: number;
}

export function encode(record: object, stamp?: Stamp): string {
  const fields = Object.assign({ v: FORMAT, $: undefined as string | undefined }, record);
  fields.$ = stamp && `${stamp.owner} ${stamp.until}`;
  return stringifyJson(fields);
}

export function stampOf(text: string | undefined): Stamp | undefined {
  if (!text?.startsWith(STAMP_START)) return undefined;
  const space = text.indexOf(' ', STAMP_START.length);
  return {
    owner: text.slice(STAMP_START.length, space),
    until: Number(text.slice(space + 1, text.indexOf('"', space))),
  };
}

/** The write that replaces `expected` by `record`, charged to the key's owner. No `record` deletes. */
export function writeOf(
  store: Store,
  { name, owner }: Key,
  expected: string | undefined,
  record: object | undefined,
  ttlMs?: number,
): Write {
  const payer = owner ?? stampOf(expected)?.owner;
  const stamp = payer === undefined ? undefined : { owner: payer, until: ttlMs ? roundedExpiry(store, ttlMs) : 0 };
  return { name, expected, value: record && encode(record, stamp), ttlMs };
}

/** Rounded up by at most a sixteenth of the lifetime, so that a user's records share a few dozen times of expiry. */
function roundedExpiry(store: Store, ttlMs: number): number {
  const step = 2 ** Math.max(0, 31 - Math.clz32(ttlMs / 16_000));
  return Math.ceil((store.now() + ttlMs) / 1000 / step) * step;
}

export function decode<T>(text: string | undefined): T | undefined {
  if (text === undefined) return undefined;
  const record = parseJson(text) as T & { v: number };
  if (record.v !== FORMAT) throw new StoreUnavailable(`a record has format ${record.v}; this release reads ${FORMAT}`);
  return record;
}

/** A `decode` for records that are read far more often than they change. The same text gives the same object. */
export function cachedDecoder<T extends object>(): (text: string) => T {
  const decoded = new LRUCache<string, T>({
    maxSize: 4 * 2 ** 20,
    sizeCalculation: (_, text) => text.length,
    memoMethod: (text) => decode<T>(text) as T,
  });
  return (text) => decoded.memo(text);
}

export async function load<T>(store: Store, { partition, name }: Key): Promise<T | undefined> {
  const [text] = await store.read(partition, [name]);
  return decode<T>(text);
}

/** Milliseconds to live, or how to tell them from the new record. `undefined` keeps the record until it is deleted. */
type Lifetime<T> = number | undefined | ((record: T) => number | undefined);

interface Update {
  key: Key;
  ttlMs: Lifetime<never>;
  change(current: object | undefined): object | undefined;
  resolve(record: object | undefined): void;
  reject(error: unknown): void;
}

/** The updates that wait, by record, while this process is at work on that record. */
const queues = new WeakMap<Store, Map<string, Update[]>>();

/**
 * Replaces a record with what `change` makes of it, and resolves to that. `change` runs again if another writer came
 * first. It returns `undefined` to delete the record, or its argument to leave it alone; it must not alter its argument.
 * Updates that wait for one record are applied in order, in one commit. One that throws fails only its own caller.
 */
export function update<T extends object>(
  store: Store,
  key: Key,
  ttlMs: Lifetime<T>,
  change: (current: T | undefined) => T | undefined,
): Promise<T | undefined> {
  const busy = queues.get(store) ?? new Map<string, Update[]>();
  queues.set(store, busy);
  const id = `${key.partition} ${key.name}`;
  return new Promise((resolve, reject) => {
    const queue = busy.get(id) ?? [];
    queue.push({ key, ttlMs, change, resolve, reject });
    if (busy.has(id)) return;
    busy.set(id, queue);
    void drain(store, key, queue, () => busy.delete(id));
  });
}

async function drain(store: Store, key: Key, queue: Update[], onEmpty: () => void): Promise<void> {
  while (queue.length > 0) {
    const batch = queue.splice(0);
    try {
      if (!(await tryToApply(store, key, batch))) queue.unshift(...batch);
    } catch (error) {
      for (const { reject } of batch) reject(error);
    }
  }
  onEmpty();
}

/** False if another writer came first. Even an update that threw is settled only after the commit of those before it. */
async function tryToApply(store: Store, { partition, name }: Key, batch: Update[]): Promise<boolean> {
  const [expected] = await store.read(partition, [name]);
  let record = decode<object>(expected);
  let lastToChange: Update | undefined;
  const settlers = batch.map((each) => {
    try {
      const next = each.change(record);
      if (next !== record) lastToChange = each;
      record = next;
      return () => each.resolve(next);
    } catch (error) {
      return () => each.reject(error);
    }
  });
  if (lastToChange) {
    const { key, ttlMs } = lastToChange;
    const lifetime = typeof ttlMs === 'function' ? record && ttlMs(record as never) : ttlMs;
    const write = writeOf(store, key, expected, record, lifetime);
    if (!(await store.commit(partition, [write]))) return false;
  }
  for (const settle of settlers) settle();
  return true;
}

/** Removes a record and resolves to it. Of any number of racing callers, one gets it. */
export async function take<T extends object>(store: Store, key: Key): Promise<T | undefined> {
  let taken: T | undefined;
  await update<T>(store, key, undefined, (current) => {
    taken = current;
    return undefined;
  });
  return taken;
}
