import { within } from '../../common/within.ts';
import type { Identity } from '../../identity/types.ts';
import type { ListKind } from '../../mcp/protocol.ts';
import { backOff } from '../back-off.ts';
import type { Sender } from '../context.ts';
import { Fault } from '../fault.ts';
import type { Reading, Snapshot } from './read.ts';

export interface FeedOptions {
  read(feed: Feed): Promise<Reading>;
  /** The least and the most time for which a reading counts as fresh, whatever its `ttlMs`. */
  freshMs: { min: number; max: number };
  /** Whether credentials depend on the user, so that asking again with refused ones is of little use. */
  perUser?: boolean;
  /** After each attempt. `feed.snapshot` and `feed.error` are up to date. */
  onRead(feed: Feed, before: Snapshot | undefined): void;
  onStop?(): Promise<void>;
}

const FIRST_WAIT_MS = 5000;
const CHANGE_WAIT_MS = 1000;
const MAX_RETRY_MS = 4000;
const REFUSED_MS = 30_000;
/** A failing feed is retried by itself for this long after its last use. */
const WANTED_MS = 60_000;
/** After so many readings in a row that found no change, nobody waits for the next, until announcements let up. */
const MAX_FALSE_ALARMS = 4;
const QUIET_MS = 2000;

/** Keeps one catalog up to date. At most one reading is under way at a time. */
export class Feed {
  sender: Sender;
  snapshot: Snapshot | undefined;
  /** Why the last reading failed, if it did. */
  error: unknown;
  /** Set while requests should wait for a reading: the first, or one after a change that a call made. */
  awaited: Promise<unknown> | undefined;
  /** Whether a request was answered without this feed's first catalog. */
  missed = false;
  /** The lists to report as changed after the next reading, whatever it finds. */
  readonly claimed = new Set<ListKind>();
  usedAt = Date.now();
  readonly #options: FeedOptions;
  #staleAt = 0;
  #reading: Promise<void> | undefined;
  #next: Promise<void> | undefined;
  #retry: NodeJS.Timeout | undefined;
  #failures = 0;
  #falseAlarms = 0;
  #announcedAt = 0;
  #awaitedReading: Promise<void> | undefined;
  #stopped = false;

  constructor(sender: Sender, options: FeedOptions) {
    this.sender = sender;
    this.#options = options;
  }

  /** Whether no reading is under way or due. */
  get settled(): boolean {
    return !this.#reading && !this.#next && !this.#retry;
  }

  /** Whether the last reading was turned away for who asked. */
  get #refused(): boolean {
    const { error } = this;
    return this.#options.perUser === true && error instanceof Fault && (error.status === 401 || error.status === 403);
  }

  /** Takes the user's latest token. If the one before was refused, this one is tried at once. */
  identify(identity: Identity | undefined): void {
    const isNew = identity?.token !== this.sender.identity?.token;
    this.sender.identity = identity;
    if (isNew && this.#refused) this.start(true);
  }

  /** Reads for the first time. */
  start(waitedFor: boolean): void {
    const reading = this.refresh();
    if (waitedFor) this.#await(FIRST_WAIT_MS, reading);
  }

  /** Notes a use, and reads again in the background if the catalog is stale. */
  touch(): void {
    this.usedAt = Date.now();
    if (this.usedAt >= this.#staleAt && !this.#reading) void this.refresh();
  }

  /** Resolves after a reading that began no earlier than now. */
  refresh(): Promise<void> {
    if (this.#stopped) return Promise.resolve();
    if (this.#reading) {
      this.#next ??= this.#reading.then(() => {
        this.#next = undefined;
        return this.refresh();
      });
      return this.#next;
    }
    clearTimeout(this.#retry);
    this.#retry = undefined;
    this.#reading = this.#read();
    return this.#reading;
  }

  refreshIn(ms: number): void {
    if (!this.#stopped) this.#retry ??= setTimeout(() => this.refresh(), ms).unref();
  }

  /** The upstream says that its lists have changed. `duringCall`: a caller's request may be the cause. */
  announce(duringCall: boolean): void {
    const now = Date.now();
    if (now - this.#announcedAt > QUIET_MS) this.#falseAlarms = 0;
    this.#announcedAt = now;
    if (this.#falseAlarms >= MAX_FALSE_ALARMS) {
      this.refreshIn(CHANGE_WAIT_MS);
      return;
    }
    const reading = this.refresh();
    if (duringCall && this.snapshot && !this.error) this.#await(CHANGE_WAIT_MS, reading);
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    clearTimeout(this.#retry);
    await this.#options.onStop?.();
  }

  #await(ms: number, reading: Promise<void>): void {
    if (reading === this.#awaitedReading) return;
    this.#awaitedReading = reading;
    const awaited = within(ms, reading).then(() => {
      if (this.awaited === awaited) this.awaited = undefined;
    });
    this.awaited = awaited;
  }

  async #read(): Promise<void> {
    const before = this.snapshot;
    const { read, freshMs, onRead } = this.#options;
    const reading = await read(this).catch((error: unknown) => {
      this.error = error;
    });
    this.#reading = undefined;
    if (this.#stopped) return;
    if (reading) {
      const changed = reading.snapshot.hashes.whole !== before?.hashes.whole;
      if (changed) this.snapshot = reading.snapshot;
      this.#falseAlarms = changed ? 0 : this.#falseAlarms + 1;
      this.error = undefined;
      this.#failures = 0;
      this.#staleAt = Date.now() + Math.max(Math.min(reading.ttlMs, freshMs.max), freshMs.min);
    } else if (this.#refused) {
      this.#staleAt = Date.now() + REFUSED_MS;
    } else {
      const retryMs = backOff(++this.#failures, MAX_RETRY_MS);
      this.#staleAt = Date.now() + retryMs;
      if (Date.now() - this.usedAt < WANTED_MS) this.refreshIn(retryMs);
    }
    onRead(this, before);
  }
}
