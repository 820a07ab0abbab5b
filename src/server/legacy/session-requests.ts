import type { Endpoint } from '../../gate/endpoint.ts';
import { refuseSubscription } from '../../gate/follow.ts';
import type { Channel, GateRequest, Reply } from '../../gate/request.ts';
import { ANONYMOUS } from '../../identity/types.ts';
import { ErrorCode, LEGACY_VERSIONS, LOG_LEVELS, type LogLevel, rpcError } from '../../mcp/protocol.ts';
import type { ClientRequest } from '../body.ts';
import { clientOf } from '../client.ts';
import { type Exchange, malformed, Rejected } from '../exchange.ts';
import { checkSubscriptionCount } from '../standing-stream.ts';
import type { SessionRecord, Sessions } from './sessions.ts';
import { toolForLegacy } from './translate.ts';

export const VERSIONS: readonly unknown[] = [...LEGACY_VERSIONS, '2024-11-05'];
export const LEGACY_CLIENT = { takesLogs: true, adaptTool: toolForLegacy };

const NO_CHANNEL: Channel = { streams: false, gone: false, cancelled: false, notify: () => undefined };
const STANDING = { method: 'resources/subscribe', params: {}, meta: {} };

/** The caller's session that the request names. A user who signs in takes over their anonymous one. Throws `Rejected`. */
export async function sessionOf(sessions: Sessions, { headers, identity, route }: Exchange): Promise<SessionRecord> {
  const { 'mcp-session-id': id, 'mcp-protocol-version': version } = headers;
  if (typeof id !== 'string') throw malformed('Mcp-Session-Id is missing: begin with initialize');
  if (version !== undefined && !VERSIONS.includes(version)) throw malformed('Unsupported MCP-Protocol-Version');

  let session = await sessions.find(id);
  if (session?.policy === route.endpoint.key && session.user === ANONYMOUS.key && !identity.user.anonymous) {
    await sessions.change(id, ({ user }) => ({ user: user === ANONYMOUS.key ? identity.key : user }), identity.key);
    session = await sessions.find(id);
  }
  if (session?.policy === route.endpoint.key && session.user === identity.key) return session;
  throw new Rejected(404, 'session', 'Session not found');
}

/** A request in the session, in the gate's shape. With nothing `asked`, it stands for the session itself. */
export function requestIn(
  sessions: Sessions,
  { headers, identity, route, allowance }: Exchange,
  session: SessionRecord,
  asked: Pick<ClientRequest, 'method' | 'params' | 'meta'> & Pick<GateRequest, 'id'> = STANDING,
  channel = NO_CHANNEL,
): GateRequest {
  const { id, conversation } = session;
  return {
    id: asked.id,
    url: route.resource,
    method: asked.method,
    params: asked.params,
    meta: asked.meta,
    headers,
    identity,
    client: clientOf(headers, session, LEGACY_CLIENT),
    // The call's result matters more than where the next list looks.
    session: { id, conversation, moveTo: (to) => sessions.change(id, () => ({ conversation: to })).catch(() => {}) },
    channel,
    allowance,
  };
}

type Change = (changes: (session: SessionRecord) => Partial<SessionRecord>) => Promise<void>;
type SessionMethod = (request: GateRequest, change: Change, endpoint: Endpoint) => Promise<Reply>;

async function setLevel({ params: { level } }: GateRequest, change: Change): Promise<Reply> {
  if (!LOG_LEVELS.includes(level as LogLevel)) return rpcError(ErrorCode.invalidParams, 'Unknown log level');
  await change(() => ({ logLevel: level as LogLevel }));
  return { result: {} };
}

const subscription =
  (adds: boolean): SessionMethod =>
  async (request, change, endpoint) => {
    const { uri } = request.params;
    if (typeof uri !== 'string') return rpcError(ErrorCode.invalidParams, 'uri must be a string');
    const refused = adds && (await refuseSubscription(endpoint, request, uri));
    if (refused) return refused;
    await change((session) => {
      const subscriptions = (session.subscriptions ?? []).filter((other) => other !== uri).concat(adds ? [uri] : []);
      checkSubscriptionCount(subscriptions);
      return { subscriptions };
    });
    return { result: {} };
  };

/** The methods that only this era has. They concern the session, and are not forwarded. */
export const SESSION_METHODS = new Map<string, SessionMethod>([
  ['ping', async () => ({ result: {} })],
  ['logging/setLevel', setLevel],
  ['resources/subscribe', subscription(true)],
  ['resources/unsubscribe', subscription(false)],
]);
