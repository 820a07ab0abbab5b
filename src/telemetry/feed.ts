import type { JsonObject } from '../mcp/json.ts';
import type { Logger } from './types.ts';

const KEPT = 1000;

type Listener = (line: JsonObject) => void;

/** The latest audit lines, and those who follow new ones. */
export function createFeed(log: Logger) {
  const ring: JsonObject[] = [];
  const listeners = new Set<Listener>();
  let next = 0;

  return {
    add(line: JsonObject): void {
      ring[next] = line;
      next = (next + 1) % KEPT;
      for (const listener of listeners) {
        try {
          listener(line);
        } catch (error) {
          log.error({ err: error }, 'A follower of the audit failed.');
        }
      }
    },
    recent: (): JsonObject[] => [...ring.slice(next), ...ring.slice(0, next)],
    follow(listener: Listener): () => void {
      listeners.add(listener);
      return () => listeners.delete(listener);
    },
  };
}
