import type { ApprovalsConfig } from '../../config/approvals.ts';
import { decode, encode, load } from '../../store/records.ts';
import type { Store } from '../../store/store.ts';
import { type ConsentRequest, openApprovals } from './request.ts';

/** One partition, so that a request and its line in the index change together. */
const PARTITION = 'consents';
const INDEX = 'index';

/** A request's line in the index. The store cannot scan, so this is how requests are counted, listed and found by link. */
export interface Entry {
  id: string;
  /** The name of its record: a digest of the call. */
  call: string;
  caller: string;
  /** For each open approval, the roles that may give it. */
  awaits: string[][];
  expiresAt: number;
}

export class TooManyPending extends Error {}

export interface Ledger {
  /** All requests that have not expired, oldest first. */
  entries(): Promise<Entry[]>;
  read(entry: Entry): Promise<ConsentRequest | undefined>;
  /**
   * As `update` of the store's records, for the request about one call; resolves to what was replaced and by what.
   * Throws `TooManyPending` rather than add a request beyond the caps.
   */
  change(
    call: string,
    change: (current: ConsentRequest | undefined) => ConsentRequest | undefined,
  ): Promise<{ before?: ConsentRequest; after?: ConsentRequest }>;
}

interface LedgerOptions {
  caps(): ApprovalsConfig['pending'];
  /** Runs once for each request that is written, in the replica that wrote it. */
  onWrite(before: ConsentRequest | undefined, after: ConsentRequest): void;
}

type Index = { entries: Entry[] };

const isLive = ({ expiresAt }: { expiresAt: number }): boolean => expiresAt > Date.now();

const ttlOf = (expiresAt: number): number => Math.max(1, expiresAt - Date.now());

const toEntry = (call: string, request: ConsentRequest): Entry => ({
  id: request.id,
  call,
  caller: request.caller.key,
  awaits: openApprovals(request).map(({ roles }) => roles ?? []),
  expiresAt: request.expiresAt,
});

function withEntry(entries: Entry[], entry: Entry, { perUser, total }: ApprovalsConfig['pending']): Entry[] {
  const place = entries.findIndex(({ call }) => call === entry.call);
  if (place !== -1) return entries.with(place, entry);
  if (entries.filter(({ caller }) => caller === entry.caller).length >= perUser) {
    throw new TooManyPending(`${perUser} calls of this user are pending already (approvals.pending.perUser)`);
  }
  if (entries.length >= total) throw new TooManyPending(`${total} calls are pending already (approvals.pending.total)`);
  return [...entries, entry];
}

export function createLedger(store: Store, { caps, onWrite }: LedgerOptions): Ledger {
  const liveEntries = (index: Index | undefined) => index?.entries.filter(isLive) ?? [];

  return {
    entries: async () => liveEntries(await load<Index>(store, { partition: PARTITION, name: INDEX })),

    async read({ id, call }) {
      const request = await load<ConsentRequest>(store, { partition: PARTITION, name: call });
      return request?.id === id ? request : undefined;
    },

    async change(call, change) {
      for (;;) {
        const [record, index] = await store.read(PARTITION, [call, INDEX]);
        const stored = decode<ConsentRequest>(record);
        const before = stored && isLive(stored) ? stored : undefined;
        const after = change(before);
        if (after === before) return { before, after };

        const known = liveEntries(decode<Index>(index));
        const entries = after
          ? withEntry(known, toEntry(call, after), caps())
          : known.filter((one) => one.call !== call);
        const lastExpiry = entries.reduce((last, { expiresAt }) => Math.max(last, expiresAt), 0);
        const committed = await store.commit(PARTITION, [
          { name: call, expected: record, value: after && encode(after), ttlMs: after && ttlOf(after.expiresAt) },
          { name: INDEX, expected: index, value: encode({ entries }), ttlMs: ttlOf(lastExpiry) },
        ]);
        if (!committed) continue;
        if (after) onWrite(before, after);
        return { before, after };
      }
    },
  };
}
