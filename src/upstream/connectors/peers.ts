import { randomUUID } from 'node:crypto';
import type { JsonObject } from '../../mcp/json.ts';
import { decode, encode } from '../../store/records.ts';
import type { Store } from '../../store/store.ts';
import type { Connection } from '../eras/types.ts';
import { route } from '../link/router.ts';

type Note = { scope: string; session: string; message: JsonObject; offer?: string } | { taken: string };

/** How long other replicas have to take a request before it is declined. */
const OFFER_MS = 500;
const MAX_OFFERS = 1000;
const CHANGE = /^notifications\/(resources\/updated|\w+\/list_changed)$/;

/**
 * A server allows one GET stream per session, but the call or subscription that a message on it is for may be on
 * another replica. The function returned has a connection pass such messages on.
 */
export function createPeers(
  store: Store,
  channel: string,
  connectionOf: (scope: string) => Connection | undefined,
): (connection: Connection, scope: string) => void {
  const offers = new Map<string, NodeJS.Timeout>();
  let subscribed = false;

  // If the store is down, an offer lapses and the request is declined.
  const publish = (note: Note): void => void store.publish(channel, encode(note)).catch(() => undefined);

  function subscribe(): void {
    subscribed = true;
    store.subscribe(channel, receive).catch(() => {
      subscribed = false;
    });
  }

  function receive(text: string): void {
    const note = decode<Note>(text) as Note;
    if ('taken' in note) {
      clearTimeout(offers.get(note.taken));
      offers.delete(note.taken);
      return;
    }
    const connection = connectionOf(note.scope);
    if (connection?.id !== note.session || (note.offer && !connection.link.hasCallers())) return;
    if (note.offer) publish({ taken: note.offer });
    void route(connection.link, note.message);
  }

  return ({ link, id: session = '' }, scope) => {
    if (!subscribed) subscribe();
    link.divert = (message) => {
      const { id, method } = message;
      if (typeof method !== 'string') return false;
      if (CHANGE.test(method)) publish({ scope, session, message });
      if (id === undefined || method === 'ping' || link.hasCallers() || offers.size >= MAX_OFFERS) return false;
      const offer = randomUUID();
      offers.set(offer, setTimeout(() => offers.delete(offer) && route(link, message), OFFER_MS).unref());
      publish({ scope, session, message, offer });
      return true;
    };
  };
}
