import { randomUUID } from 'node:crypto';
import { resolve } from 'node:path';
import { within } from '../../common/within.ts';
import type { UpstreamConfig } from '../../config/upstream.ts';
import { MODERN_VERSION } from '../../mcp/protocol.ts';
import { type Context, OWN_SILENCE_MS, type Sender } from '../context.ts';
import { confirm, connectionOver, discover, initialize, noCommonVersion } from '../eras/handshake.ts';
import type { Connection, Server } from '../eras/types.ts';
import { Fault } from '../fault.ts';
import { Link, type Owner } from '../link/link.ts';
import { stdioTransport } from '../transports/stdio.ts';

/** How long a server may ignore `server/discover` before it is also sent `initialize`. */
const PROBE_MS = 2000;
/** A server that reads both at once may answer the second first. */
const OVERTAKEN_MS = 100;
/** Generous, since a wrapper such as `npx` may first download the server. */
const START_MS = 60_000;
/** How long a start may take before another is tried beside it. */
const RIVAL_MS = 8000;

export interface Launcher {
  launch(sender: Sender, owner: Owner): Promise<Connection>;
  /** Whether the program was last found to speak 2026-07-28. */
  isModern(): boolean;
  /** Whether it does, and has not refused the 2025 era, in which 2025-era callers are then served. */
  hasTwoSides(): boolean;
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
  let onlyModern = false;
  let closed = false;

  /** A 2025-era server may answer the probe with an error, ignore it, hang or exit. Only in the last two is it lost. */
  async function probe(link: Link): Promise<Server | undefined> {
    const discovery = discover(link, OWN_SILENCE_MS).then((server) => ({ server }));
    const early = await within(PROBE_MS, discovery);
    if (early) return early.server ?? initialize(link, OWN_SILENCE_MS);

    const legacy = initialize(link, OWN_SILENCE_MS - PROBE_MS);
    const server = await Promise.race([discovery.then((late) => late.server ?? legacy), legacy]);
    if (!(await within(OVERTAKEN_MS, discovery))?.server) return server;
    // It was only slow to start, and `initialize` may now have tied this process to the older era.
    modern = true;
    return undefined;
  }

  async function greet(link: Link): Promise<Server | undefined> {
    const [likely, other] = modern ? [discover, initialize] : [initialize, discover];
    return (await likely(link, START_MS)) ?? other(link, OWN_SILENCE_MS);
  }

  function spawn(sender: Sender, owner: Owner): Link {
    if (closed) throw new Fault('not_sent', 'The upstream has been closed');
    const link = new Link((inbox) => stdioTransport(program, context, inbox), context, owner, sender);
    running.add(link);
    link.followers.add(() => void link.close().then(() => running.delete(link)));
    return link;
  }

  /** A slow start cannot be told from one that hangs, so it is left to go on while fresh ones are tried beside it. */
  async function startPatiently(sender: Sender, owner: Owner): Promise<Connection> {
    const first = spawn(sender, owner);
    const patient = open(first, greet);
    let rival: Link | undefined;
    let winner: Connection | undefined;
    try {
      winner = await within(RIVAL_MS, patient);
      while (!winner) {
        void rival?.close();
        rival = spawn(sender, owner);
        winner = await within(RIVAL_MS, Promise.race([patient, open(rival, greet).catch(() => patient)]));
      }
      return winner;
    } finally {
      for (const link of [first, rival]) if (link !== winner?.link) void link?.close();
    }
  }

  async function launchNewest(sender: Sender, owner: Owner): Promise<Connection> {
    try {
      const probed = modern === undefined && (await open(spawn(sender, owner), probe).catch(() => undefined));
      const connection = probed || (await startPatiently(sender, owner));
      modern = connection.server.protocolVersion === MODERN_VERSION;
      return connection;
    } catch (error) {
      modern = undefined;
      onlyModern = false;
      throw error;
    }
  }

  const hasTwoSides = (): boolean => modern === true && !onlyModern;

  return {
    isModern: () => modern === true,
    hasTwoSides,
    async launch(sender, owner) {
      if (sender.legacy && hasTwoSides()) {
        const older = await open(spawn(sender, owner), (link) => initialize(link, OWN_SILENCE_MS)).catch(() => {});
        if (older) return older;
        onlyModern = true;
      }
      return launchNewest(sender, owner);
    },
    async close() {
      closed = true;
      await Promise.all([...running].map((link) => link.close()));
    },
  };
}

async function open(link: Link, handshake: (link: Link) => Promise<Server | undefined>): Promise<Connection> {
  try {
    const server = await handshake(link);
    if (!server) throw noCommonVersion();
    if (server.protocolVersion !== MODERN_VERSION) await confirm(link);
    return connectionOver(link, server, randomUUID());
  } catch (error) {
    await link.close();
    throw error;
  }
}
