import type { Endpoint } from '../../gate/endpoint.ts';
import { refuseSubscription } from '../../gate/follow.ts';
import type { GateRequest, Reply } from '../../gate/request.ts';
import { ErrorCode, LOG_LEVELS, type LogLevel, rpcError } from '../../mcp/protocol.ts';
import { checkSubscriptionCount } from '../standing-stream.ts';
import type { SessionRecord } from './sessions.ts';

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
