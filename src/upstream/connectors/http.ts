import { LRUCache } from 'lru-cache';
import type { Store } from '../../store/store.ts';
import type { Context, Sender } from '../context.ts';
import type { Connection, Server } from '../eras/types.ts';
import type { Owner } from '../link/link.ts';
import { createEndpoint } from '../transports/endpoint.ts';
import type { Caller, Credentials } from '../types.ts';
import { createNegotiator } from './negotiator.ts';
import { createPool } from './pool.ts';
import { createSessions } from './sessions.ts';
import type { Connector } from './types.ts';

const CACHED_USERS = 10_000;

/** A `url` upstream. Callers share a server without sessions; on any other, each conversation has its own session. */
export function httpConnector(url: string, credentials: Credentials, store: Store, context: Context): Connector {
  const { limits } = context;
  const { perUser } = credentials;
  const endpoint = createEndpoint(url, credentials, context);
  const negotiator = createNegotiator(endpoint);
  const eventStreams = createPool(limits.streams, 'limits.streams');
  /** Set while the server is known to need no sessions. */
  let sessionless: Server | undefined;
  const common = new LRUCache<string, Connection>({ max: perUser ? CACHED_USERS : 1 });

  const sessions = createSessions({
    store,
    upstream: [context.name, url],
    resume: (server, id, caller) => negotiator.resume(server, id, caller, 'conversation'),
    end: negotiator.end,
    async open(caller) {
      const connection = await open(caller, 'conversation');
      if (connection.id === undefined) return commonFor(connection.server, caller);
      if (connection.link.transport.kind === 'http') return connection;
      await connection.link.close();
      return eventStreamFor(caller);
    },
  });

  async function open(sender: Sender, owner: Owner): Promise<Connection> {
    const connection = await negotiator.open(sender, owner);
    if (connection.id !== undefined && negotiator.hasTwoSides()) return connection;
    let found = connection.id === undefined ? connection.server : undefined;
    if (found?.protocolVersion !== sessionless?.protocolVersion) common.clear();
    // Common connections read the server's capabilities as they go.
    else if (found && sessionless) found = Object.assign(sessionless, found);
    sessionless = found;
    return connection;
  }

  function commonFor(server: Server, caller: Caller): Connection {
    const user = perUser ? caller.identity.key : '';
    let connection = common.get(user);
    if (!connection) {
      connection = negotiator.resume(server, undefined, caller, 'everyone');
      common.set(user, connection);
    }
    return connection;
  }

  const sharedServer = ({ legacy }: Caller): Server | undefined =>
    legacy && negotiator.hasTwoSides() ? undefined : sessionless;

  const eventStreamFor = (caller: Caller): Connection | Promise<Connection> =>
    eventStreams.get(caller.scope, caller.identity.key, () => open(caller, 'conversation'));

  return {
    perUser,
    catalogs: 'cheap',
    hasTwoSides: negotiator.hasTwoSides,
    connect(caller) {
      const server = sharedServer(caller);
      if (server) return commonFor(server, caller);
      return negotiator.isSse() ? eventStreamFor(caller) : sessions.get(caller);
    },
    peek(caller) {
      if (sharedServer(caller)) return undefined;
      return negotiator.isSse() ? eventStreams.peek(caller.scope) : sessions.peek(caller);
    },
    discard(connection, caller) {
      if (connection.link.transport.kind === 'sse') void connection.link.close();
      else if (connection.id !== undefined) sessions.lose(connection, caller);
      else if (connection === common.peek(perUser ? caller.identity.key : '')) {
        sessionless = undefined;
        common.clear();
      }
    },
    async leave(caller) {
      if (!sharedServer(caller)) await (negotiator.isSse() ? eventStreams.drop(caller.scope) : sessions.drop(caller));
    },
    borrow: (sender) => open(sender, 'gateway'),
    isMistaken: negotiator.isMistaken,
    release: negotiator.end,
    async close() {
      sessions.close();
      await Promise.all([eventStreams.close(), endpoint.http.close()]);
    },
  };
}
