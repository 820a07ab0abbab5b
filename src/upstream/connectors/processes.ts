import type { UpstreamConfig } from '../../config/upstream.ts';
import { MODERN_VERSION } from '../../mcp/protocol.ts';
import { ALL_CAPABILITIES, gatewayAs } from '../capabilities.ts';
import { type Context, OWN_SILENCE_MS } from '../context.ts';
import type { Connection } from '../eras/types.ts';
import { Fault } from '../fault.ts';
import type { Caller } from '../types.ts';
import { createLauncher, type Launcher } from './launcher.ts';
import { createPool, type Pool } from './pool.ts';
import type { Connector } from './types.ts';

type Isolation = Omit<Connector, 'perUser' | 'discard' | 'doubt' | 'leave' | 'close'>;

/** A `command` upstream: which process serves whom. */
export function processConnector(config: UpstreamConfig, folder: string, context: Context): Connector {
  const { isolation = 'user' } = config;
  const launcher = createLauncher(config, folder, context);
  const pool = createPool(context.limits.processes, 'limits.processes');
  return {
    ...(isolation === 'shared' ? shared(launcher, pool) : isolated(launcher, pool, isolation, context)),
    perUser: false,
    discard: ({ link }) => void link.close(),
    async doubt({ link, request }, sender) {
      // Any answer will do, also that the method is unknown.
      const reply = await request({ method: 'ping', params: {} }, { sender, silenceMs: OWN_SILENCE_MS }).reply;
      if (reply instanceof Fault) await link.close();
    },
    leave: ({ scope }) => pool.drop(scope),
    close: async () => void (await Promise.all([pool.close(), launcher.close()])),
  };
}

/** One process, never stopped for being idle, that also gives the catalog. It is told that clients can do anything. */
function shared(launcher: Launcher, pool: Pool): Isolation {
  async function launch(): Promise<Connection> {
    const connection = await launcher.launch(gatewayAs(ALL_CAPABILITIES), 'everyone');
    connection.holds++;
    return connection;
  }
  const connect = (): Connection | Promise<Connection> => pool.get('', '', launch);
  return {
    catalogs: 'single',
    hasTwoSides: () => false,
    connect,
    peek: () => undefined,
    borrow: async () => connect(),
    release: async () => undefined,
  };
}

/** Catalogs come from processes of their own, which end once they have been read. */
function isolated(launcher: Launcher, pool: Pool, isolation: 'user' | 'conversation', context: Context): Isolation {
  const ownerOf = ({ identity }: Caller): typeof isolation => (identity.user.anonymous ? 'conversation' : isolation);

  function keyOf(caller: Caller): string {
    if (ownerOf(caller) === 'conversation') return caller.scope;
    const { key } = caller.identity;
    // A 2025-era process learns the client's capabilities once, so it can serve only one kind of client.
    const byKind = `${key} ${context.variantOf(caller.capabilities).key}`;
    if (caller.legacy && launcher.hasTwoSides()) return `${byKind} 2025`;
    return launcher.isModern() && !pool.has(byKind) ? key : byKind;
  }

  async function launch(caller: Caller): Promise<Connection> {
    const connection = await launcher.launch(caller, ownerOf(caller));
    // A 2026-07-28 server announces changes to its lists only when asked to.
    if (connection.server.protocolVersion === MODERN_VERSION) connection.follow(caller, ignore).catch(ignore);
    return connection;
  }

  return {
    catalogs: 'costly',
    hasTwoSides: launcher.hasTwoSides,
    connect: (caller) => pool.get(keyOf(caller), caller.identity.key, () => launch(caller)),
    peek: (caller) => pool.peek(keyOf(caller)),
    borrow: (sender) => launcher.launch(sender, 'gateway'),
    release: ({ link }) => link.close(),
  };
}

const ignore = (): void => undefined;
