import { isObject, type JsonObject } from '../../mcp/json.ts';
import { LEGACY_VERSIONS, MODERN_VERSION } from '../../mcp/protocol.ts';
import { clientInfoOf, declared, withoutTasks } from '../capabilities.ts';
import { Fault } from '../fault.ts';
import type { Link } from '../link/link.ts';
import { legacyDialect } from './legacy.ts';
import { modernDialect, modernRequest } from './modern.ts';
import type { Connection, Server } from './types.ts';

const SPOKEN_LEGACY = new Set<unknown>([...LEGACY_VERSIONS, '2024-11-05', '2024-10-07']);

/** Resolves to `undefined` if the server answers, but not as one of this era. Rejects with a `Fault`. */
export type Handshake = (link: Link, silenceMs: number) => Promise<Server | undefined>;

export const discover: Handshake = async (link, silenceMs) => {
  const request = { method: 'server/discover', params: {} };
  const reply = await modernRequest(link, request, { sender: link.sender, silenceMs }).reply;
  if (reply instanceof Fault) throw reply;
  if ('error' in reply) return undefined;
  const versions = reply.result.supportedVersions;
  return Array.isArray(versions) && versions.includes(MODERN_VERSION)
    ? serverOf(reply.result, MODERN_VERSION)
    : undefined;
};

/** The first half of the 2025-era handshake. `confirm` is the second. */
export const initialize: Handshake = async (link, silenceMs) => {
  const { sender, context } = link;
  const params = {
    protocolVersion: LEGACY_VERSIONS[0],
    capabilities: declared(sender, context.relaysRoots),
    clientInfo: clientInfoOf(sender),
  };
  const reply = await link.request({ method: 'initialize', params }, { sender, silenceMs }).reply;
  if (reply instanceof Fault) throw reply;
  if ('error' in reply || !SPOKEN_LEGACY.has(reply.result.protocolVersion)) return undefined;
  return serverOf(reply.result, String(reply.result.protocolVersion));
};

export const confirm = (link: Link): Promise<void> => link.tell({ method: 'notifications/initialized' }, link.sender);

export const noCommonVersion = (): Fault =>
  new Fault('not_sent', 'The upstream accepted no protocol version that the gateway speaks', { status: 200 });

const serverOf = ({ capabilities, instructions }: JsonObject, protocolVersion: string): Server => ({
  protocolVersion,
  capabilities: isObject(capabilities) ? withoutTasks(capabilities) : {},
  instructions: typeof instructions === 'string' ? instructions : undefined,
});

/** Speaks to `server` in its own era, over a link whose handshake is done. */
export function connectionOver(link: Link, server: Server, id?: string): Connection {
  const dialect = server.protocolVersion === MODERN_VERSION ? modernDialect : legacyDialect;
  const connection: Connection = { ...dialect(link, server), link, server, id, holds: 0 };
  link.onListChanged = (sender, list) => link.context.listChanged(connection, sender, list);
  return connection;
}
