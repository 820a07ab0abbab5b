import { LRUCache } from 'lru-cache';
import type { KeyedMutex } from '../common/keyed-mutex.ts';
import type { Limits } from '../config/limits.ts';
import type { Conversation } from '../policy/index.ts';
import { digest } from '../store/records.ts';
import type { Key, Store } from '../store/store.ts';

export interface Clock {
  /** Milliseconds since 1970. */
  now(): number;
  sleep(ms: number): Promise<void>;
  /** Runs `work` every `ms`, until the returned function is called. */
  repeat(ms: number, work: () => void): () => void;
}

/** What state and tallies are kept in: a real store for the gateway, and one in memory for a simulation. */
export interface Backend {
  store: Store;
  clock: Clock;
  locks: KeyedMutex;
  limits: Pick<Limits, 'state' | 'busyAfter'>;
  /** A conversation's use is noted at most this often, so its record may outlive `expires` by as much. */
  touchEveryMs: number;
}

/** Where one conversation of one user under one policy is stored. */
export interface ConversationKey {
  conversation: Conversation;
  /** Names the policy. */
  policy: string;
  /** Names the user, whose storage budget the records count against. */
  owner: string;
  /** Holds the user's records under this policy. */
  partition: string;
  /** Stands for policy, user and conversation together. */
  scope: string;
  /** The record of its group, if a model can leave it for another conversation. See `group.ts`. */
  group?: Key;
  /** The group that the caller had in this session before signing in. */
  formerGroup?: Key;
}

/** By conversation id. A conversation makes many calls, and each needs the same digest. */
const recentScopes = new LRUCache<string, { partition: string; scope: string }>({ max: 10_000 });

export function conversationKey(policy: string, owner: string, conversation: Conversation): ConversationKey {
  const partition = `${policy}:${owner}`;
  let known = recentScopes.get(conversation.id);
  if (known?.partition !== partition) {
    known = { partition, scope: digest(partition, conversation.id) };
    recentScopes.set(conversation.id, known);
  }
  return { conversation, policy, owner, partition: known.partition, scope: known.scope };
}
