import { Pool } from 'undici';
import type { Identity } from '../../identity/types.ts';
import { Fault } from '../fault.ts';
import type { Credentials } from '../types.ts';
import { HttpExchange, type HttpListener } from './http-exchange.ts';

export interface HttpRequest {
  method: 'GET' | 'POST' | 'DELETE';
  /** Default: the upstream's own. */
  path?: string;
  headers: Record<string, string>;
  body?: string;
  identity: Identity | undefined;
  /** The response is a stream that stays open. */
  lasting?: boolean;
}

/** Silences the listener, and says whether the upstream may have received the request. */
export type Abort = () => boolean;

export interface HttpClient {
  /** Repeats a request only after a 401 or a redirect, when it has certainly not been acted on. */
  request(request: HttpRequest, listener: HttpListener): Abort;
  /** The path that `reference` names, if it is on the upstream's origin. Credentials go nowhere else. */
  pathOf(reference: string): string | undefined;
  close(): Promise<void>;
}

const MAX_REDIRECTS = 3;

const POOL_OPTIONS: Pool.Options = {
  // A request that races the server's closing of an idle socket has an unknown outcome. Common servers wait 2 s or more.
  keepAliveTimeout: 1500,
  keepAliveMaxTimeout: 30_000,
  connectTimeout: 5000,
  // Silence is timed per request, above the transport.
  headersTimeout: 0,
  bodyTimeout: 0,
};

export function createHttpClient(address: string, credentials: Credentials, messageLimit: number): HttpClient {
  const { origin, pathname, search } = new URL(address);
  let ownPath = pathname + search;
  // A pool looks for a free socket one by one, so streams that stay open are kept out of the way of calls.
  const calls = new Pool(origin, POOL_OPTIONS);
  const streams = new Pool(origin, POOL_OPTIONS);

  function pathOf(reference: string, base = ownPath): string | undefined {
    const url = URL.parse(reference, origin + base);
    return url?.origin === origin ? url.pathname + url.search : undefined;
  }

  function request({ method, path, headers, body, identity, lasting }: HttpRequest, listener: HttpListener): Abort {
    let target = path ?? ownPath;
    let exchange: HttpExchange;
    let redirects = 0;
    let reauthenticated = false;

    const watcher: HttpListener = {
      event: listener.event,
      retry: listener.retry,
      end: listener.end,
      opened(responseHeaders, isStream) {
        if (redirects > 0 && !path) ownPath = target;
        listener.opened?.(responseHeaders, isStream);
      },
      refused(status, text, responseHeaders) {
        const moved = (status === 307 || status === 308) && pathOf(String(responseHeaders.location), target);
        if (moved && redirects++ < MAX_REDIRECTS) target = moved;
        else if (status === 401 && credentials.rejected(identity) && !reauthenticated) reauthenticated = true;
        else return listener.refused(status, text, responseHeaders);
        attempt();
      },
    };

    function dispatch(own: Record<string, string>): void {
      (lasting ? streams : calls).dispatch(
        { method, path: target, headers: Object.assign({}, own, headers), body },
        exchange,
      );
    }

    function attempt(): void {
      exchange = new HttpExchange(watcher, messageLimit);
      const fail = (cause: unknown): void =>
        exchange.fail(new Fault('not_sent', 'The gateway could not get credentials for the upstream', { cause }));
      try {
        const own = credentials.headers(identity);
        if (own instanceof Promise) own.then(dispatch, fail);
        else dispatch(own);
      } catch (error) {
        fail(error);
      }
    }

    attempt();
    return () => exchange.abort();
  }

  return {
    request,
    pathOf,
    close: async () => void (await Promise.all([calls.destroy(), streams.destroy()])),
  };
}
