import { isObject, type JsonObject } from '../../mcp/json.ts';
import { type Answer, ErrorCode, type ListKind, type Message, Meta, rpcError } from '../../mcp/protocol.ts';

import type { Pause } from '../transports/types.ts';
import type { Link } from './link.ts';
import type { PendingRequest } from './pending-request.ts';

const MAX_QUESTIONS_PER_CALL = 64;
const NOBODY_TO_ASK = rpcError(ErrorCode.internal, 'The gateway cannot tell which client this request is for');
const NO_ROOTS = rpcError(ErrorCode.methodNotFound, 'The gateway does not relay roots to this server');

/** Takes a message from the upstream to whom it concerns. `own`: it came on that call's own stream. `text`: as it came. */
export function route(link: Link, incoming: JsonObject, own?: PendingRequest, text?: string | Buffer): Pause {
  const { id, method } = incoming;
  if (typeof method !== 'string') {
    // An error without an id is about the one message that the stream answers.
    const call = own && (id ?? undefined) === undefined && incoming.error ? own : callWith(link, id, own);
    const pause = text === undefined ? undefined : call?.received(text);
    call?.answer(incoming);
    // One slow reader must not hold up a stream that other users share.
    return link.owner === 'everyone' ? undefined : pause;
  }
  const message: Message = { method, params: isObject(incoming.params) ? incoming.params : undefined };
  if (id === undefined || id === null) return notification(link, message, own);
  void request(link, id, message, own);
}

/** A call's own stream can speak of no other call. Some servers give a number back as text. */
function callWith(
  link: Link,
  id: unknown,
  own: PendingRequest | undefined,
  key: 'id' | 'progressId' = 'id',
): PendingRequest | undefined {
  if (typeof id !== 'number' && typeof id !== 'string') return undefined;
  if (own) return own.isOpen && own[key] === Number(id) ? own : undefined;
  return link.calls.find((call) => call[key] === Number(id));
}

function notification(link: Link, message: Message, own: PendingRequest | undefined): Pause {
  const { method, params = {} } = message;
  switch (method) {
    case 'notifications/progress': {
      const call = callWith(link, params.progressToken, own, 'progressId');
      if (call?.progressToken === undefined) return;
      return relay(link, call, { method, params: { ...params, progressToken: call.progressToken } }, own);
    }
    case 'notifications/message':
    case 'notifications/elicitation/complete':
      return routeUnaddressed(link, message, own);
    case 'notifications/tools/list_changed':
    case 'notifications/prompts/list_changed':
    case 'notifications/resources/list_changed':
      link.onListChanged?.(own?.options.sender ?? link.sender, method.split('/')[1] as ListKind);
      return;
    case 'notifications/resources/updated':
      link.onUpdated?.(message);
      return;
    case 'notifications/subscriptions/acknowledged':
      (own ?? callWith(link, isObject(params._meta) && params._meta[Meta.subscriptionId], own))?.acknowledge();
  }
}

/** A notification that does not name its request. */
function routeUnaddressed(link: Link, message: Message, own: PendingRequest | undefined): Pause {
  const call = own ?? link.askingCall();

  if (call) return relay(link, call, message, own);
  const isKnownWhose = link.owner === 'conversation' || (link.owner === 'user' && !link.hasCallers());
  if (isKnownWhose) link.context.notification(link.sender.scope, message);
}

function relay(link: Link, call: PendingRequest, message: Message, own: PendingRequest | undefined): Pause {
  call.heard();
  // One slow reader must not hold up a stream that other users share, so it loses notifications instead.
  const mayPause = own !== undefined || link.owner !== 'everyone';
  const to = call.options.relay;
  if (!to || !call.isOpen || (call.backlog && !mayPause)) return;
  // A notification keeps its place among the others, so it is the stream that waits for the user's share.
  const draining = to.share ? to.share.timed(() => to.notify(message)) : to.notify(message);
  const pause = draining ?? (mayPause && !call.backlog ? to.share?.received(0) : undefined);
  if (pause) {
    call.backlog ??= call.waitFor(Promise.race([pause, call.reply])).then(() => {
      call.backlog = undefined;
    });
  }
  return mayPause ? call.backlog : undefined;
}

async function request(link: Link, id: unknown, message: Message, own: PendingRequest | undefined): Promise<void> {
  const call = own ?? link.askingCall();
  const given = await answerTo(link, message, call);
  // A request on the common stream may be unrelated to the call in flight, which can end before the client answers.
  const knownRoots = 'error' in given && !own && message.method === 'roots/list' && link.roots;
  const answer = knownRoots ? { result: knownRoots } : given;
  await link.tell({ id, ...answer }, call?.options.sender ?? link.sender);
}

function answerTo(link: Link, message: Message, call: PendingRequest | undefined): Answer | Promise<Answer> {
  if (message.method === 'ping') return { result: {} };
  if (message.method === 'roots/list' && !link.context.relaysRoots) return NO_ROOTS;
  const relay = call?.isOpen && call.waits < MAX_QUESTIONS_PER_CALL && call.options.relay;
  return relay ? call.waitFor(relay.ask(message)) : NOBODY_TO_ASK;
}
