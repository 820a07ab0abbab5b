import { hash } from 'node:crypto';
import { parseJson, stringifyJson } from '../mcp/json.ts';
import { type Key, type Store, StoreUnavailable } from './store.ts';

/** The format of every stored record. A change to any record's shape raises it and adds a migration to `decode`. */
const FORMAT = 1;

/** Turns text from outside into a part of a key: fixed in length, and never the same for different parts. */
export const digest = (...parts: string[]): string => hash('sha256', JSON.stringify(parts), 'base64url').slice(0, 27);

export const encode = (record: object): string => stringifyJson({ v: FORMAT, ...record });

export function decode<T>(text: string | undefined): T | undefined {
  if (text === undefined) return undefined;
  const record = parseJson(text) as T & { v: number };
  if (record.v !== FORMAT) throw new StoreUnavailable(`a record has format ${record.v}; this release reads ${FORMAT}`);
  return record;
}

export async function load<T>(store: Store, { partition, name }: Key): Promise<T | undefined> {
  const [text] = await store.read(partition, [name]);
  return decode<T>(text);
}

/**
 * Replaces a record with what `change` makes of it, and resolves to that. `change` runs again if another writer came
 * first. It returns `undefined` to delete the record, or its argument to leave it alone.
 */
export async function update<T extends object>(
  store: Store,
  { partition, name }: Key,
  ttlMs: number | undefined,
  change: (current: T | undefined) => T | undefined,
): Promise<T | undefined> {
  for (;;) {
    const [expected] = await store.read(partition, [name]);
    const current = decode<T>(expected);
    const next = change(current);
    if (next === current) return current;
    if (await store.commit(partition, [{ name, expected, value: next && encode(next), ttlMs }])) return next;
  }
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

/** A value that all replicas share, such as a signing key: made once, by whoever needs it first, and kept for good. */
export function sharedSecret(store: Store, name: string, make: () => string | Promise<string>): () => Promise<string> {
  let known: string | undefined;
  return async () => {
    if (known !== undefined) return known;
    const made = { secret: await make() };
    const kept = await update<typeof made>(store, { partition: 'secrets', name }, undefined, (found) => found ?? made);
    known = (kept ?? made).secret;
    return known;
  };
}
