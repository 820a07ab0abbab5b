import { parseJson, stringifyJson } from '../mcp/json.ts';
import type { Store } from '../store/store.ts';
import type { Logger } from '../telemetry/types.ts';

const CHANNEL = 'events';

/** A topic's name, carrying the type of its events. */
export type Topic<Event> = string & { readonly event?: Event };
type Listener<Event> = (event: Event) => unknown;

/** Events by topic, within this replica and between replicas. */
export interface Bus {
  /** Listens until the returned function is called. */
  on<Event>(topic: Topic<Event>, listener: Listener<Event>): () => void;
  /** Resolves once this replica's listeners are done. Never rejects. */
  emitHere<Event>(topic: Topic<Event>, event: Event): Promise<void>;
  /** Reaches the other replicas too, if the store is up. Never rejects. */
  emit<Event>(topic: Topic<Event>, event: Event): Promise<void>;
}

export async function createBus(store: Store, log: Logger): Promise<Bus> {
  const topics = new Map<string, Set<Listener<never>>>();
  const report = (error: unknown): void => log.warn({ err: error }, 'an event was not delivered');

  async function emitHere(topic: string, event: unknown): Promise<void> {
    const listeners = topics.get(topic);
    if (listeners) await Promise.all([...listeners].map(async (listener) => listener(event as never))).catch(report);
  }

  await store.subscribe(CHANNEL, (message) => void emitHere(...(parseJson(message) as [string, unknown])));

  return {
    on(topic, listener) {
      const listeners = topics.get(topic) ?? new Set();
      topics.set(topic, listeners.add(listener));
      return () => {
        if (listeners.delete(listener) && listeners.size === 0) topics.delete(topic);
      };
    },
    emitHere,
    async emit(topic, event) {
      await Promise.all([emitHere(topic, event), store.publish(CHANNEL, stringifyJson([topic, event])).catch(report)]);
    },
  };
}
