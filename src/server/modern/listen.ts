import type { GateRequest } from '../../gate/request.ts';
import { isObject } from '../../mcp/json.ts';
import { ErrorCode, LIST_KINDS, type Message, Meta, type RequestId } from '../../mcp/protocol.ts';
import { type Exchange, malformed } from '../exchange.ts';
import { checkSubscriptionCount, openStandingStream } from '../standing-stream.ts';

/** Serves `subscriptions/listen`. Resources that the caller may not follow are left out of the acknowledgement. */
export function listen(exchange: Exchange, id: RequestId, request: GateRequest): Promise<void> {
  const { responder } = exchange;
  const filter = request.params.notifications;
  const uris = isObject(filter) && (filter.resourceSubscriptions ?? []);
  if (!isObject(filter) || !Array.isArray(uris) || !uris.every((uri) => typeof uri === 'string')) {
    throw malformed(
      'notifications must be an object, and its resourceSubscriptions a list of URIs',
      ErrorCode.invalidParams,
    );
  }
  checkSubscriptionCount(uris);

  const lists = LIST_KINDS.filter((kind) => filter[`${kind}ListChanged`] === true);
  const tag = { [Meta.subscriptionId]: id };
  const send = ({ method, params }: Message): void =>
    responder.push({ method, params: { ...params, _meta: { ...(params?._meta as object | undefined), ...tag } } });

  return openStandingStream(exchange, {
    wanted: async () => ({ request, interests: { lists, uris: [...new Set(uris)] } }),
    begin(followed) {
      const notifications = {
        ...Object.fromEntries(lists.map((kind) => [`${kind}ListChanged`, true])),
        resourceSubscriptions: filter.resourceSubscriptions && followed,
      };
      send({ method: 'notifications/subscriptions/acknowledged', params: { notifications } });
    },
    send,
    end: () => responder.answer(id, { result: { resultType: 'complete', _meta: tag } }),
  }).renew();
}
