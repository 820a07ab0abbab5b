import { LRUCache } from 'lru-cache';
import { type ListKind, MODERN_VERSION } from '../../mcp/protocol.ts';
import { gatewayAs } from '../capabilities.ts';
import type { Connector } from '../connectors/types.ts';
import type { Context, Sender } from '../context.ts';
import type { Connection } from '../eras/types.ts';
import { explain } from '../fault.ts';
import type { Audience, Caller, Catalog, Upstream, UpstreamEvents, UpstreamStatus } from '../types.ts';
import { createDivergence } from './divergence.ts';
import { Feed } from './feed.ts';
import { createHealth } from './health.ts';
import { changedLists, type Reading, type Snapshot } from './read.ts';
import { createSource } from './source.ts';

export interface Catalogs extends Pick<Upstream, 'catalog' | 'status' | 'close'>, Pick<Context, 'listChanged'> {
  /** A request failed in a way that may mean that the upstream is down, or has been replaced. */
  suspect(): void;
}

/** The feeds for one set of credentials, by variant of client. */
type Shelf = Map<string, Feed>;

const MAX_USERS = 10_000;
/** Beyond this many users, their catalogs are only read again when stale, so as not to cost a stream each. */
const MAX_FOLLOWED_USERS = 256;
const MAX_DISTINCT = 256;
const CHECK_MS = 2000;
/** So that many failing requests cause one reading. */
const SUSPICION_MS = 500;
const FRESH_MS = {
  shared: { min: 1000, max: 30_000 },
  perUser: { min: 5000, max: 30_000 },
  costly: { min: 300_000, max: 300_000 },
};

/** All catalogs of one upstream: by credentials and kind of client, and for a session or process whose own differs. */
export function createCatalogs(connector: Connector, context: Context, events: UpstreamEvents): Catalogs {
  const { perUser } = connector;
  const health = createHealth(context, perUser);
  const distinct = new LRUCache<string, Snapshot>({ max: MAX_DISTINCT });
  const ownShelf: Shelf = new Map();
  const users = new LRUCache<string, Shelf>({
    max: perUser ? MAX_USERS : 1,
    ttl: context.limits.streams.idle,
    updateAgeOnGet: true,
    dispose: (shelf) => void stopAll(shelf),
  });
  const divergence = createDivergence({ commonFeed: feedOf, intern, announce, freshMs: FRESH_MS.perUser });
  const freshMs = FRESH_MS[connector.catalogs === 'costly' ? 'costly' : perUser ? 'perUser' : 'shared'];
  const plainVariant = context.variantOf({});
  /** The gateway's own reading, as a client without capabilities. It decides whether the upstream is up. */
  const plain = addFeed(ownShelf, plainVariant.key, gatewayAs({}), true);
  const checker = setInterval(check, CHECK_MS).unref();
  let checkedAt = Date.now();

  function intern(reading: Reading): Reading {
    const { whole } = reading.snapshot.hashes;
    const snapshot = distinct.get(whole) ?? reading.snapshot;
    distinct.set(whole, snapshot);
    return { ...reading, snapshot };
  }

  function addFeed(shelf: Shelf, key: string, sender: Sender, waitedFor: boolean): Feed {
    const mayKeep = (): boolean =>
      connector.catalogs !== 'costly' && (shelf === ownShelf || users.size <= MAX_FOLLOWED_USERS);
    // The status tells of the newer side of a server that has two.
    const { read, onStop } = createSource(connector, mayKeep, sender.legacy ? undefined : health.connected);
    const feed = new Feed(sender, { read: (self) => read(self).then(intern), freshMs, perUser, onRead, onStop });
    shelf.set(key, feed);
    feed.start(waitedFor);
    return feed;
  }

  function announce(
    audience: Audience,
    before: Snapshot | undefined,
    after: Snapshot | undefined,
    claimed?: Set<ListKind>,
  ): void {
    const lists = new Set([...changedLists(before, after), ...(claimed ?? [])]);
    claimed?.clear();
    if (lists.size > 0) events.catalogChanged(context.name, [...lists], audience);
  }

  function onRead(feed: Feed, before: Snapshot | undefined): void {
    if (before || feed.missed) announce({ user: feed.sender.identity?.key }, before, feed.snapshot, feed.claimed);
    feed.missed ||= !feed.snapshot;
    if (feed !== plain) {
      if (feed.error) context.log.debug({ error: explain(feed.error) }, 'A catalog of the upstream could not be read');
      if (Boolean(feed.error) !== (health.status.state === 'down')) suspect();
      return;
    }
    const cameUp = health.report(feed.error);
    const changed = before !== undefined && before !== feed.snapshot;
    if (!cameUp && !changed) return;
    for (const other of [ownShelf, ...users.values()].flatMap((shelf) => [...shelf.values()])) {
      if (other !== plain && (other.error || (changed && !perUser))) void other.refresh();
    }
  }

  function suspect(): void {
    plain.refreshIn(SUSPICION_MS);
  }

  /** Keeps `status` true while no requests come, and lets go of what nobody uses. */
  function check(): void {
    const now = Date.now();
    const isDown = health.status.state === 'down';
    if (isDown || (connector.catalogs !== 'costly' && now - checkedAt > freshMs.max)) {
      checkedAt = now;
      plain.touch();
    }
    // An upstream that wants a user is not asked again and again without one.
    if (!isDown && plain.error) plain.usedAt = 0;
    divergence.prune();
    users.purgeStale();
  }

  function shelfOf({ identity }: Sender): Shelf {
    if (!perUser || !identity) return ownShelf;
    const shelf = users.get(identity.key) ?? new Map();
    if (shelf.size === 0) users.set(identity.key, shelf);
    return shelf;
  }

  function feedOf(sender: Sender): Feed {
    const shelf = shelfOf(sender);
    const variant = connector.catalogs === 'single' ? plainVariant : context.variantOf(sender.capabilities);
    const legacy = sender.legacy && connector.hasTwoSides();
    const key = legacy ? `${variant.key} 2025` : variant.key;
    const identity = perUser ? sender.identity : undefined;
    const feed =
      shelf.get(key) ?? addFeed(shelf, key, { ...gatewayAs(variant.capabilities), identity, legacy }, isWorthWaiting());
    feed.identify(identity);
    return feed;
  }

  const isWorthWaiting = (): boolean => health.status.state === 'up' || plain.awaited !== undefined;

  function current(feed: Feed, caller: Caller): Catalog | undefined {
    if (feed.snapshot) return feed.snapshot.catalog;
    feed.missed = true;
    for (const other of shelfOf(caller).values()) if (other.snapshot) return other.snapshot.catalog;
    return undefined;
  }

  /** The feeds that a change announced on this connection may concern. */
  function feedsOf(connection: Connection, sender: Sender): Feed[] {
    const { owner } = connection.link;
    if (owner === 'user' || owner === 'conversation') return [divergence.follow(connection)];
    return connector.catalogs === 'costly' ? [] : [...shelfOf(sender).values()];
  }

  function catalog(caller: Caller): ReturnType<Upstream['catalog']> {
    const connection = divergence.feeds.size > 0 ? connector.peek(caller) : undefined;
    const feed = (connection && divergence.feeds.get(connection)) ?? feedOf(caller);
    feed.touch();
    if (!feed.awaited) return current(feed, caller);
    // That reading may show that the server has another side for this caller.
    const had = connector.hasTwoSides();
    return feed.awaited.then(() => (!had && connector.hasTwoSides() ? catalog(caller) : current(feed, caller)));
  }

  return {
    suspect,
    catalog,
    status: (): UpstreamStatus => ({ ...health.status }),
    listChanged(connection, sender, list) {
      const { link, server } = connection;
      const feeds = feedsOf(connection, sender);
      // Many 2025-era servers announce a change to each new session, so only what really differs is passed on.
      if (server.protocolVersion === MODERN_VERSION) feeds[0]?.claimed.add(list);
      for (const feed of feeds) feed.announce(link.hasCallers());
    },
    async close() {
      clearInterval(checker);
      await Promise.all([ownShelf, divergence.feeds, ...users.values()].map(stopAll));
    },
  };
}

const stopAll = (feeds: Map<unknown, Feed>): Promise<unknown> =>
  Promise.all([...feeds.values()].map((feed) => feed.stop()));
