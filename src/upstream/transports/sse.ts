import { within } from '../../common/within.ts';
import { stringifyJson } from '../../mcp/json.ts';
import { OWN_SILENCE_MS, type Sender } from '../context.ts';
import { Fault } from '../fault.ts';
import type { Endpoint } from './endpoint.ts';
import type { Abort, HttpClient } from './http-client.ts';
import { deliver } from './parse.ts';
import { statusFault } from './refusals.ts';
import type { Inbox, OpenTransport, Transport } from './types.ts';

/** The HTTP+SSE transport of 2024-11-05: a GET stream brings all messages, and names the path to post to. */
export async function openSse({ http, context }: Endpoint, { identity }: Sender): Promise<OpenTransport> {
  let inbox: Inbox | undefined;
  let abort: Abort = () => false;
  const announced = new Promise<string | undefined>((resolve, reject) => {
    const end = (fault = new Fault('unknown', 'The upstream ended its event stream', { gone: !inbox })): void => {
      reject(fault);
      inbox?.closed(fault);
    };
    abort = http.request(
      { method: 'GET', headers: { accept: 'text/event-stream' }, identity, lasting: true },
      {
        event({ event, data }) {
          if (event === 'endpoint') resolve(http.pathOf(data));
          else return inbox && deliver(data, context, inbox);
        },
        refused: (status, text) => end(statusFault(status, text, false)),
        end,
      },
    );
  });

  const path = await within(OWN_SILENCE_MS, announced);
  if (path === undefined) {
    abort();
    throw new Fault('not_sent', "The upstream's event stream named no endpoint on its own origin", { gone: true });
  }
  return (opener) => {
    inbox = opener;
    return { kind: 'sse', send: postingTo(http, path), close: async () => void abort() };
  };
}

const postingTo =
  (http: HttpClient, path: string): Transport['send'] =>
  (message, { identity }, receiver, extraHeaders) => {
    const headers = { ...extraHeaders, 'content-type': 'application/json' };
    const abort = http.request(
      { method: 'POST', path, headers, body: stringifyJson(message), identity },
      {
        event: () => undefined,
        refused: (status, text) => receiver.end(statusFault(status, text, true)),
        end: receiver.end,
      },
    );
    return { release: () => undefined, abort };
  };
