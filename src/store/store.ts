/**
 * Where a record lives. Records of one partition can change together; Redis Cluster keeps them in one slot.
 * Both parts are made by the gateway from `[\w.:/-]`: text from outside goes through `digest` first.
 */
export interface Key {
  partition: string;
  name: string;
}

export interface Write {
  name: string;
  /** What the record must still hold for the commit to happen. `undefined`: it must be absent. */
  expected: string | undefined;
  /** `undefined` deletes. A write of the expected value with no `ttlMs` only checks, and changes nothing. */
  value: string | undefined;
  /** Without it, the record stays until it is deleted. */
  ttlMs?: number;
}

/** The store could not be reached, or did not answer in time. A commit that throws this may have happened. */
export class StoreUnavailable extends Error {}

/** Text records with compare-and-set, and messages between replicas. Each method fails with `StoreUnavailable`. */
export interface Store {
  /** The records' values, all as of one moment. Expired records are absent. */
  read(partition: string, names: string[]): Promise<(string | undefined)[]>;
  /** Applies all writes or, if any expectation fails, none. Once it resolves to true, `kill -9` loses nothing. */
  commit(partition: string, writes: Write[]): Promise<boolean>;
  /** Reaches the channel's subscribers in every other replica, at most once and in order. */
  publish(channel: string, message: string): Promise<void>;
  /** Lasts until `close`, through reconnections. */
  subscribe(channel: string, listener: (message: string) => void): Promise<void>;
  /** Whether the store answered when last asked. */
  healthy(): boolean;
  close(): Promise<void>;
}

export const onlyChecks = ({ expected, value, ttlMs }: Write): boolean => value === expected && ttlMs === undefined;
