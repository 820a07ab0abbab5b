import { randomUUID } from 'node:crypto';
import { resolve } from 'node:path';
import type { UpstreamConfig } from '../../config/upstream.ts';
import { MODERN_VERSION } from '../../mcp/protocol.ts';
import { type Context, OWN_SILENCE_MS, type Sender } from '../context.ts';
import { confirm, connectionOver, discover, initialize, noCommonVersion } from '../eras/handshake.ts';
import type { Connection, Server } from '../eras/types.ts';
import { Fault } from '../fault.ts';
import { Link, type Owner } from '../link/link.ts';
import { stdioTransport } from '../transports/stdio.ts';
import { within } from '../waiting.ts';

/** How long a server may ignore `server/discover` before it is also sent `initialize`. */
const PROBE_MS = 2000;
/** Generous, since a wrapper such as `npx` may first download the server. */
const START_MS = 60_000;

export interface Launcher {
  launch(sender: Sender, owner: Owner): Promise<Connection>;
  /** Whether the program was last found to speak 2026-07-28. */
  isModern(): boolean;
  /** Stops every process that is still running. */
  close(): Promise<void>;
}

/** Starts a program, and finds out which era it speaks. */
export function createLauncher(
  { command = [], env, cwd = '.' }: UpstreamConfig,
  folder: string,
  context: Context,
): Launcher {
  const program = { command, env, cwd: resolve(folder, cwd) };
  const running = new Set<Link>();
  let modern: boolean | undefined;
  let closed = false;

  /** A 2025-era server may answer the probe with an error, ignore it, hang or exit. Only in the last two is it lost. */
  async function probe(link: Link): Promise<Server | undefined> {
    const discovery = discover(link, OWN_SILENCE_MS).then((server) => ({ server }));
    const early = await within(PROBE_MS, discovery);
    if (early) return early.server ?? initialize(link, START_MS);

    const legacy = initialize(link, OWN_SILENCE_MS - PROBE_MS);
    const server = await Promise.race([discovery.then((late) => late.server ?? legacy), legacy]);
    if (server?.protocolVersion !== MODERN_VERSION) return server;
    // It was only slow to start, and `initialize` may now have tied this process to the older era.
    modern = true;
    return undefined;
  }

  async function greet(link: Link): Promise<Server | undefined> {
    const [likely, other] = modern ? [discover, initialize] : [initialize, discover];
    return (await likely(link, START_MS)) ?? other(link, OWN_SILENCE_MS);
  }

  async function start(sender: Sender, owner: Owner, handshake: typeof greet): Promise<Connection> {
    if (closed) throw new Fault('not_sent', 'The upstream has been closed');
    const link = new Link((inbox) => stdioTransport(program, context, inbox), context, owner, sender);
    running.add(link);
    link.followers.add(() => void link.close().then(() => running.delete(link)));
    try {
      const server = await handshake(link);
      if (!server) throw noCommonVersion();
      modern = server.protocolVersion === MODERN_VERSION;
      if (!modern) await confirm(link);
      return connectionOver(link, server, randomUUID());
    } catch (error) {
      await link.close();
      throw error;
    }
  }

  return {
    isModern: () => modern === true,
    async launch(sender, owner) {
      const probed = modern === undefined && (await start(sender, owner, probe).catch(() => undefined));
      if (probed) return probed;
      return start(sender, owner, greet).catch((error: unknown) => {
        modern = undefined;
        throw error;
      });
    },
    async close() {
      closed = true;
      await Promise.all([...running].map((link) => link.close()));
    },
  };
}
