import type { JsonObject } from '../../mcp/json.ts';
import type { Memory } from '../../policy/index.ts';
import { decode, encode, update } from '../../store/records.ts';
import type { Key, Write } from '../../store/store.ts';
import type { Endpoint } from '../endpoint.ts';
import type { Place } from './locate.ts';

/** The one call with `after` effects that may be under way in a conversation. */
export interface Lease {
  call: string;
  /** The tool to hold back if the call's outcome stays unknown. Absent if calling it again is harmless. */
  tool?: string;
  until: number;
}

export interface ConversationRecord {
  step?: string;
  state?: JsonObject;
  touched?: number;
  lease?: Lease;
  /** The call that last finished, which also makes each finished record differ from the one before. */
  finished?: string;
  unsettled?: { tool: string; until: number }[];
  /** Replaces the scope towards upstreams and limits, in a conversation that was adopted at sign-in. */
  lineage?: string;
  /** In an anonymous conversation: who adopted it. `handed` is what they get, kept until they have it. */
  adopted?: { by: string; handed?: ConversationRecord };
}

/** A conversation's record and, if it was asked for, its user's, as of one moment. */
export interface Snapshot {
  record: ConversationRecord;
  memory: Memory;
  texts: (string | undefined)[];
}

export class StateTooLarge extends Error {}

export const NOTHING_STORED: Snapshot = { record: {}, memory: {}, texts: [undefined] };

const USER_RECORD = 'user';
const LONGEST_TOUCH_INTERVAL_MS = 3_600_000;

const conversationKey = ({ partition, scope }: Place): Key => ({ partition, name: `conversation:${scope}` });

/** Use is noted only this often, so a record is kept this much longer than `expires`. */
const touchInterval = ({ policy }: Endpoint): number => Math.min(policy.expiresMs / 10, LONGEST_TOUCH_INTERVAL_MS);
const lifetime = (endpoint: Endpoint): number => Math.ceil(endpoint.policy.expiresMs + touchInterval(endpoint));

export async function recall(endpoint: Endpoint, place: Place, withUser: boolean): Promise<Snapshot> {
  const { partition, name } = conversationKey(place);
  const texts = await endpoint.services.store.read(partition, withUser ? [name, USER_RECORD] : [name]);
  const record = decode<ConversationRecord>(texts[0]) ?? {};
  const userState = decode<Memory>(texts[1])?.userState;
  return { record, memory: { step: record.step, state: record.state, userState }, texts };
}

/** Stores `memory` and `changes`, unless anything in `seen` has changed since it was read. Throws `StateTooLarge`. */
export async function remember(
  endpoint: Endpoint,
  place: Place,
  seen: Snapshot,
  memory: Memory,
  changes: Partial<ConversationRecord> = {},
): Promise<Snapshot | undefined> {
  const { store, limits } = endpoint.services;
  const fitting = (record: object, grew: boolean): string => {
    const text = encode(record);
    if (!grew || Buffer.byteLength(text) <= limits.state) return text;
    throw new StateTooLarge(`the state would be larger than ${limits.state} bytes (limits.state)`);
  };

  const { partition, name } = conversationKey(place);
  const record = { ...seen.record, ...changes, step: memory.step, state: memory.state, touched: Date.now() };
  const value = fitting(record, memory.state !== seen.memory.state);
  const writes: Write[] = [{ name, expected: seen.texts[0], value, ttlMs: lifetime(endpoint) }];
  if (seen.texts.length > 1) {
    const { userState } = memory;
    const expected = seen.texts[1];
    const changed = userState !== seen.memory.userState;
    writes.push({ name: USER_RECORD, expected, value: changed ? fitting({ userState }, true) : expected });
  }
  const committed = await store.commit(partition, writes);
  return committed ? { record, memory, texts: writes.map((write) => write.value) } : undefined;
}

/** Changes a conversation's record alone, whatever it holds by now. */
export const amend = (
  endpoint: Endpoint,
  place: Place,
  change: (record: ConversationRecord | undefined) => ConversationRecord | undefined,
): Promise<ConversationRecord | undefined> =>
  update(endpoint.services.store, conversationKey(place), lifetime(endpoint), change);

/** Keeps a conversation that is in use from expiring, though nothing in it changes. */
export function keepAlive(endpoint: Endpoint, place: Place, { record }: Snapshot): void {
  const touched = Date.now();
  if (record.touched === undefined || touched - record.touched < touchInterval(endpoint)) return;
  // If the store is down, the next call tries again.
  amend(endpoint, place, (current) => current && { ...current, touched }).catch(() => {});
}
