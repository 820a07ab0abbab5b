import { within } from '../../common/within.ts';
import { backOff, STEADY_MS } from '../back-off.ts';
import type { Connector } from '../connectors/types.ts';
import type { Connection, Unfollow } from '../eras/types.ts';
import { Fault } from '../fault.ts';
import type { Feed } from './feed.ts';
import { type Reading, readLists } from './read.ts';

export interface Source {
  read(feed: Feed): Promise<Reading>;
  onStop(): Promise<void>;
}

/** How long a reading waits for the upstream to confirm that it will announce changes. */
const FOLLOW_WAIT_MS = 500;
const MAX_REFOLLOW_MS = 30_000;

/** Reads a feed over a connection of the gateway's own. While `mayKeep`, that stays open to hear of changes. */
export function createSource(
  connector: Connector,
  mayKeep: () => boolean,
  onConnected?: (connection: Connection) => void,
): Source {
  let held: Connection | undefined;
  let following: Promise<Unfollow | undefined> | undefined;
  let interruptions = 0;
  let stopped = false;

  async function release(): Promise<void> {
    const connection = held;
    void following?.then((unfollow) => unfollow?.());
    held = following = undefined;
    if (connection) await connector.release(connection);
  }

  function follow(connection: Connection, feed: Feed): Promise<unknown> {
    const since = Date.now();
    const interrupted = (): void => {
      if (following !== attempt) return;
      following = undefined;
      interruptions = Date.now() - since > STEADY_MS ? 1 : interruptions + 1;
      feed.refreshIn(backOff(interruptions, MAX_REFOLLOW_MS));
    };
    const attempt: Promise<Unfollow | undefined> = connection
      .follow(feed.sender, interrupted)
      .catch(() => undefined)
      .then((unfollow) => {
        if (!unfollow && following === attempt) following = undefined;
        return unfollow;
      });
    following = attempt;
    return within(FOLLOW_WAIT_MS, attempt);
  }

  async function readOnce(feed: Feed): Promise<Reading> {
    // Without a session or an open stream, nothing shows that it is still the same server.
    if (held && (held.link.ended || connector.isMistaken?.(held) || (held.id === undefined && !following)))
      void release();
    const connection = held ?? (await connector.borrow(feed.sender));
    held = connection;
    const keep = !stopped && (following !== undefined || mayKeep());
    try {
      onConnected?.(connection);
      if (keep && !following) await follow(connection, feed);
      return await readLists(connection, feed.sender, feed.snapshot?.catalog);
    } catch (error) {
      void release();
      throw error;
    } finally {
      if (stopped || !keep) void release();
    }
  }

  return {
    async read(feed) {
      const wasConnected = held !== undefined;
      try {
        return await readOnce(feed);
      } catch (error) {
        if (wasConnected && error instanceof Fault && error.gone) return readOnce(feed);
        throw error;
      }
    },
    onStop() {
      stopped = true;
      return release();
    },
  };
}
