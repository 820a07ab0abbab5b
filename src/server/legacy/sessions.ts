import { randomInt, randomUUID } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import type { Topic } from '../../gate/bus.ts';
import type { Services } from '../../gate/endpoint.ts';
import { ErrorCode } from '../../mcp/protocol.ts';
import type { Conversation } from '../../policy/index.ts';
import { cachedDecoder, digest, encode, update, writeOf } from '../../store/records.ts';
import type { Key } from '../../store/store.ts';
import type { Declared } from '../client.ts';
import { Rejected } from '../exchange.ts';

const SESSION_ID = /^(\d{1,16})\.[\w-]{36}$/;
const LARGEST_RECORD = 64 * 1024;
const SMALL_RECORD = 8 * 1024;
/** How many slots a new session looks at. */
const [PROBES, LARGE_PROBES] = [8, 2];
/** How much one user may write in large records: so much at once, and so much a second after that. */
const [WRITE_BURST, WRITE_RATE] = [4 * 2 ** 20, 256 * 1024];
const STORAGE_SHARE = 1 / 8;
const LONGEST_TOUCH_INTERVAL_MS = 60_000;

const TOO_LARGE = `A session's client details and subscriptions may take at most ${LARGEST_RECORD} characters`;
const TOO_FAST = `Sessions of over ${SMALL_RECORD} characters may be written at ${WRITE_RATE} characters a second. Try again shortly.`;

export const sessionChanged = (id: string): Topic<null> => `session:${id}`;

export interface SessionRecord extends Declared {
  id: string;
  /** The policy's and the user's keys. */
  policy: string;
  user: string;
  /** Its client opens a new session whenever it needs one, and keeps no conversation in it. */
  disposable?: boolean;
  conversation?: Conversation;
  subscriptions?: string[];
  touched: number;
}

/** All fail with `StoreUnavailable`. A session's stream, in whichever replica, hears of `change` and `close`. */
export interface Sessions {
  open(fields: Omit<SessionRecord, 'id' | 'touched'>): Promise<SessionRecord>;
  /** Finding a session counts as using it. */
  find(id: string): Promise<SessionRecord | undefined>;
  /** `owner` pays for the session's storage from now on. */
  change(id: string, changes: (session: SessionRecord) => Partial<SessionRecord>, owner?: string): Promise<void>;
  close(id: string): Promise<void>;
}

/**
 * Sessions lie in a table of `limits.sessions.total` slots, of which each user can reach `perUser`. That caps both
 * with no index to keep. When the slots that a new session tries are all taken, it replaces the least needed of them.
 * A large session can reach fewer slots, as many as fill `STORAGE_SHARE` of the user's storage. So new sessions replace
 * old ones long before they would leave no room for conversations.
 */
export function createSessions({ store, bus, limits }: Services, storageOf: (user: string) => number): Sessions {
  const { perUser, total, idle } = limits.sessions;
  const touchInterval = Math.min(idle / 10, LONGEST_TOUCH_INTERVAL_MS);
  const ttlMs = Math.ceil(idle + touchInterval);
  const keyOf = (slot: number | string, owner?: string): Key => ({
    partition: `session:${slot}`,
    name: 'session',
    owner,
  });
  const slotOf = (id: string): string | undefined => SESSION_ID.exec(id)?.[1];
  // The same text gives the same object, so other code can use a session as the key of a cache.
  const decodeSession = cachedDecoder<SessionRecord>();

  /** When this replica last served a session, which is finer than `touched`. */
  const usedAt = new WeakMap<SessionRecord, number>();

  /** When each user's large writes so far would have ended, at `WRITE_RATE`. */
  const writingUntil = new LRUCache<string, number>({ max: 10_000 });

  /** The size of a record that the user may write. A store that logs its writes stalls for everyone under a flood. */
  function admitWrite(user: string, record: object): number {
    const size = checkedSize(encode(record));
    if (size <= SMALL_RECORD) return size;
    const now = performance.now() / 1000;
    const until = Math.max(writingUntil.get(user) ?? 0, now) + size / WRITE_RATE;
    if (until > now + WRITE_BURST / WRITE_RATE) throw new Rejected(503, 'overload', TOO_FAST, ErrorCode.internal);
    writingUntil.set(user, until);
    return size;
  }

  function read(slot: number | string): Promise<(string | undefined)[]> {
    const { partition, name } = keyOf(slot);
    return store.read(partition, [name]);
  }

  async function alter(
    id: string,
    change: (session: SessionRecord) => SessionRecord | undefined,
    owner?: string,
  ): Promise<void> {
    await update<SessionRecord>(store, keyOf(slotOf(id) ?? '', owner), ttlMs, (found) =>
      found?.id === id ? change(found) : found,
    );
  }

  /** Prefers a free slot, then the opener's own sessions, then disposable ones, then the one that has been idle longest. */
  async function leastNeeded(slots: number[], opener: string): Promise<{ slot: number; text?: string }> {
    const found = await Promise.all(
      slots.map(async (slot) => {
        const [text] = await read(slot);
        if (text === undefined) return { slot, rank: 0, lastUse: 0 };
        const session = decodeSession(text);
        const rank = (session.user === opener ? 1 : 3) + (session.disposable ? 0 : 1);
        return { slot, text, rank, lastUse: usedAt.get(session) ?? session.touched };
      }),
    );
    return found.reduce((least, other) =>
      (other.rank - least.rank || other.lastUse - least.lastUse) < 0 ? other : least,
    );
  }

  return {
    async open(fields) {
      const base = Buffer.from(digest(fields.policy, fields.user), 'base64url').readUIntBE(0, 6);
      const size = admitWrite(fields.user, fields);
      const reach = Math.max(Math.min(Math.floor((storageOf(fields.user) * STORAGE_SHARE) / size), perUser), 1);
      const anySlot = (): number => (base + randomInt(reach)) % total;
      // A small session first tries a slot without reading it. A large one is costly to write twice, and to read.
      const isSmall = size <= SMALL_RECORD;
      const probe = () => leastNeeded(Array.from({ length: isSmall ? PROBES : LARGE_PROBES }, anySlot), fields.user);
      for (let target = isSmall ? { slot: anySlot() } : await probe(); ; target = await probe()) {
        const session = { id: `${target.slot}.${randomUUID()}`, touched: Date.now(), ...fields };
        const key = keyOf(target.slot, fields.user);
        const write = writeOf(store, key, target.text, session, ttlMs);
        checkedSize(write.value);
        if (await store.commit(key.partition, [write])) return session;
      }
    },

    async find(id) {
      const slot = slotOf(id);
      const text = slot === undefined ? undefined : (await read(slot))[0];
      const session = text === undefined ? undefined : decodeSession(text);
      if (session?.id !== id) return undefined;
      const now = Date.now();
      usedAt.set(session, now);
      // If the store has just gone down, the next request tries again.
      if (now - session.touched > touchInterval) alter(id, touched).catch(() => {});
      return session;
    },

    async change(id, changes, owner) {
      const changed = (session: SessionRecord): SessionRecord => {
        const next = touched({ ...session, ...changes(session) });
        admitWrite(next.user, next);
        return next;
      };
      await alter(id, changed, owner);
      await bus.emit(sessionChanged(id), null);
    },

    async close(id) {
      await alter(id, () => undefined);
      await bus.emit(sessionChanged(id), null);
    },
  };
}

const touched = (session: SessionRecord): SessionRecord => ({ ...session, touched: Date.now() });

function checkedSize(text = ''): number {
  if (text.length > LARGEST_RECORD) throw new Rejected(400, 'size', TOO_LARGE, ErrorCode.invalidParams);
  return text.length;
}
