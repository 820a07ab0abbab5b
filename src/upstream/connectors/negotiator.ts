import { randomUUID } from 'node:crypto';
import { MODERN_VERSION } from '../../mcp/protocol.ts';
import { OWN_SILENCE_MS, type Sender } from '../context.ts';
import { confirm, connectionOver, discover, initialize, noCommonVersion } from '../eras/handshake.ts';
import type { Connection, Server } from '../eras/types.ts';
import { Fault } from '../fault.ts';
import { Link, type Owner } from '../link/link.ts';
import type { Endpoint, Session } from '../transports/endpoint.ts';
import { openSse } from '../transports/sse.ts';
import { endSession, streamableTransport } from '../transports/streamable.ts';
import { createProbe } from './probe.ts';

/** Statuses that say nothing of what the server speaks. */
const INCONCLUSIVE = new Set([401, 403, 408, 429, 502, 503, 504]);
/** How long a server of 2026-07-28 has to say whether it also keeps sessions. */
const SECOND_SIDE_MS = 2000;

export interface Negotiator {
  /** Tries each handshake, newest first. */
  open(sender: Sender, owner: Owner): Promise<Connection>;
  /** Carries on over Streamable HTTP where an earlier handshake left off. */
  resume(server: Server, sessionId: string | undefined, sender: Sender, owner: Owner): Connection;
  /** Closes a connection, and its session with it. */
  end(connection: Connection): Promise<void>;
  /** Whether it was opened in an older era, and the server has since turned out to be merely slow. */
  isMistaken(connection: Connection): boolean;
  /** Whether the server was last found on HTTP+SSE. */
  isSse(): boolean;
  /**
   * Whether it speaks 2026-07-28 and also keeps 2025-era sessions. Those may offer other things, so 2025-era callers
   * get one. Without sessions the older side could ask its client nothing, and the newer serves everybody better.
   */
  hasTwoSides(): boolean;
}

/** Resolves to `undefined`, or rejects, if the server does not speak this way. */
type Way = (sender: Sender, owner: Owner, silenceMs?: number) => Promise<Connection | undefined>;

/** Finds out the era and transport behind an address. */
export function createNegotiator(endpoint: Endpoint): Negotiator {
  const { context } = endpoint;
  /** How the server last opened a session, if it keeps any. */
  let sessionWay: Way | undefined;
  let twoSides: boolean | undefined;
  const probe = createProbe({ end, regret });
  const mistaken = new WeakSet<Connection>();

  const silenceFor = (owner: Owner): number =>
    owner === 'gateway' ? OWN_SILENCE_MS : Math.min(OWN_SILENCE_MS, context.silenceMs);

  const linkFor = (session: Session, sender: Sender, owner: Owner): Link =>
    new Link((inbox) => streamableTransport(endpoint, session, inbox), context, owner, sender);

  const modern: Way = async (sender, owner) => {
    const link = linkFor({ protocolVersion: MODERN_VERSION }, sender, owner);
    const server = await discover(link, silenceFor(owner));
    return server && connectionOver(link, server);
  };

  const legacy: Way = async (sender, owner, silenceMs = silenceFor(owner)) => {
    const session: Session = {};
    const link = linkFor(session, sender, owner);
    const server = await initialize(link, silenceMs);
    if (!server) return undefined;
    session.protocolVersion = server.protocolVersion;
    await confirm(link);
    return connectionOver(link, server, session.id);
  };

  const sse: Way = async (sender, owner) => {
    const link = new Link(await openSse(endpoint, sender), context, owner, sender);
    let server: Server | undefined;
    try {
      server = await initialize(link, silenceFor(owner));
    } finally {
      await (server ? confirm(link) : link.close());
    }
    return server && connectionOver(link, server, randomUUID());
  };

  async function tryWay(way: Way, sender: Sender, owner: Owner): Promise<Connection | Fault> {
    try {
      return (await way(sender, owner)) ?? noCommonVersion();
    } catch (error) {
      if (rulesOutWay(error)) return error;
      throw error;
    }
  }

  /** `undefined` if the server did not say. */
  async function keepsSessions(sender: Sender): Promise<boolean | undefined> {
    try {
      const connection = await legacy(sender, 'gateway', SECOND_SIDE_MS);
      if (connection) void end(connection);
      return connection?.id !== undefined;
    } catch (error) {
      return rulesOutWay(error) ? false : undefined;
    }
  }

  async function end({ link, id, server }: Connection): Promise<void> {
    await link.close();
    if (id === undefined || link.transport.kind !== 'http') return;
    await endSession(endpoint, { id, protocolVersion: server.protocolVersion }, link.sender);
  }

  async function openOlder(sender: Sender, owner: Owner): Promise<Connection> {
    const streamable = await tryWay(legacy, sender, owner);
    const connection = streamable instanceof Fault ? await tryWay(sse, sender, owner) : streamable;
    // The first refusal is the most telling: most servers refuse the other ways in any case.
    if (connection instanceof Fault) throw streamable;
    return connection;
  }

  /** Callers keep what they have opened. The gateway reads its catalog again, and so looks afresh. */
  function regret(connection: Connection): void {
    const { link } = connection;
    sessionWay = undefined;
    mistaken.add(connection);
    if (link.owner === 'gateway') link.onListChanged?.(link.sender, 'tools');
  }

  async function open(sender: Sender, owner: Owner): Promise<Connection> {
    // The gateway's own connections are few, and look afresh in case another server has taken this one's place.
    if (owner === 'gateway') endpoint.streams.offered = true;
    const likely = twoSides && sender.legacy ? legacy : owner !== 'gateway' && sessionWay;
    if (likely) {
      const connection = await tryWay(likely, sender, owner);
      if (!(connection instanceof Fault) && connection.id !== undefined) return connection;
      twoSides = undefined;
    }
    const connection = await probe(tryWay(modern, sender, owner), () => openOlder(sender, owner));
    const { id, link, server } = connection;
    sessionWay = id === undefined ? undefined : link.transport.kind === 'sse' ? sse : legacy;
    twoSides = server.protocolVersion === MODERN_VERSION ? (twoSides ?? (await keepsSessions(sender))) : undefined;
    return connection;
  }

  return {
    open,
    end,
    resume: (server, id, sender, owner) =>
      connectionOver(linkFor({ id, protocolVersion: server.protocolVersion }, sender, owner), server, id),
    isMistaken: (connection) => mistaken.has(connection),
    isSse: () => sessionWay === sse,
    hasTwoSides: () => twoSides === true,
  };
}

const rulesOutWay = (error: unknown): error is Fault =>
  error instanceof Fault && (error.gone === true || (error.status !== undefined && !INCONCLUSIVE.has(error.status)));
