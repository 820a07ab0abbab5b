import { LRUCache } from 'lru-cache';
import { digest, load, take, update } from '../../store/records.ts';
import type { Key, Store } from '../../store/store.ts';
import type { Connection, Server } from '../eras/types.ts';
import type { Caller } from '../types.ts';
import { createPeers } from './peers.ts';

interface SessionRecord {
  id: string;
  server: Server;
  /** When the record is next written, to keep it from expiring. */
  renewAt: number;
}

interface Entry {
  connection: Connection;
  renewAt: number;
  lost?: boolean;
}

interface SessionOptions {
  store: Store;
  /** Tells this upstream's records from those of others. */
  upstream: string[];
  /** A handshake. If it brings no Streamable HTTP session, the connection is used as it is and nothing is stored. */
  open(caller: Caller): Promise<Connection>;
  resume(server: Server, id: string, caller: Caller): Connection;
  /** Tells the server that the session is over. */
  end(connection: Connection): Promise<void>;
}

export interface Sessions {
  get(caller: Caller): Connection | Promise<Connection>;
  peek(caller: Caller): Connection | undefined;
  lose(connection: Connection, caller: Caller): void;
  /** Ends the conversation's session, unless it is in use here. */
  drop(caller: Caller): Promise<void>;
  close(): void;
}

const CACHED_SESSIONS = 10_000;
const RETIRE_MS = 10_000;
/** The share of its lifetime after which a record in use is written again. */
const RENEWAL = 0.1;

/** One upstream session for each conversation, kept in the store so that all replicas use the same. */
export function createSessions({ store, upstream, open, resume, end }: SessionOptions): Sessions {
  const name = digest(...upstream);
  const keyOf = ({ scope }: Caller): Key => ({ partition: `upstream/${scope}`, name });
  const finding = new Map<string, Promise<Connection>>();
  const cache = new LRUCache<string, Entry>({ max: CACHED_SESSIONS, noDisposeOnSet: true, dispose: retire });

  const share = createPeers(store, `upstream/${name}`, (scope) => cache.peek(scope)?.connection);

  async function find(caller: Caller): Promise<Connection> {
    const key = keyOf(caller);
    const cached = cache.peek(caller.scope);
    const lostId = cached?.lost ? cached.connection.id : undefined;
    const usable = (record: SessionRecord | undefined): SessionRecord | undefined =>
      record?.id === lostId ? undefined : record;

    let record = usable(await load<SessionRecord>(store, key));
    let opened: Connection | undefined;
    if (!record) {
      opened = await open(caller);
      if (opened.id === undefined || opened.link.transport.kind !== 'http') return opened;
      record = { id: opened.id, server: { ...opened.server, instructions: undefined }, renewAt: 0 };
    }
    try {
      if (record.renewAt <= Date.now()) record = await keep(key, record, usable, caller.keepMs);
    } finally {
      if (opened && (opened.id !== record.id || record.renewAt === 0)) void end(opened);
    }

    const connection =
      [opened, cached?.lost ? undefined : cached?.connection].find((known) => known?.id === record.id) ??
      resume(record.server, record.id, caller);
    if (cached && cached.connection !== connection) retire(cached);
    share(connection, caller.scope);
    cache.set(caller.scope, { connection, renewAt: record.renewAt });
    return connection;
  }

  /** Stores `own`, unless another replica has stored a session first. Resolves to the one that holds. */
  async function keep(
    key: Key,
    own: SessionRecord,
    usable: (record: SessionRecord | undefined) => SessionRecord | undefined,
    keepMs: number,
  ): Promise<SessionRecord> {
    const renewAt = Date.now() + keepMs * RENEWAL;
    const ttlMs = Math.ceil(keepMs * (1 + RENEWAL));
    return (await update<SessionRecord>(store, key, ttlMs, (found) => ({ ...(usable(found) ?? own), renewAt }))) ?? own;
  }

  return {
    get(caller) {
      const { scope } = caller;
      const cached = cache.get(scope);
      if (cached && !cached.lost && Date.now() < cached.renewAt) return cached.connection;
      const found = finding.get(scope) ?? find(caller).finally(() => finding.delete(scope));
      finding.set(scope, found);
      return found;
    },
    peek: ({ scope }) => cache.peek(scope)?.connection,
    lose(connection, { scope }) {
      const cached = cache.peek(scope);
      if (cached?.connection === connection) cached.lost = true;
    },
    async drop(caller) {
      if (cache.peek(caller.scope)?.connection.link.hasCallers()) return;
      cache.delete(caller.scope);
      const record = await take<SessionRecord>(store, keyOf(caller));
      if (record) await end(resume(record.server, record.id, caller));
    },
    close: () => cache.clear(),
  };
}

/** Requests and subscriptions that still use the connection are left to finish. */
function retire(entry: Entry): void {
  if (entry.connection.holds === 0) void entry.connection.link.close();
  else setTimeout(retire, RETIRE_MS, entry).unref();
}
