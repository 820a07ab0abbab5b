import { LRUCache } from 'lru-cache';
import type { KeyRing, KeySet } from './key-ring.ts';
import type { Identity } from './types.ts';

/** Per endpoint, in characters of token: about 30,000 tokens of the usual size. */
const CAPACITY = 2 ** 25;

export interface Verified {
  authorization: string;
  identity: Identity;
  expiresAt: number;
  ring: KeyRing;
  /** The ring's keys when the token was verified. Once they change, it is verified again. */
  keys: KeySet;
}

export interface TokenCache {
  get(authorization: string, resource: string): Identity | undefined;
  set(verified: Verified, resource: string): void;
}

/** Hashing a whole token costs more than the rest of a look-up, and the end of its signature tells tokens apart. */
const keyOf = (authorization: string): string => authorization.slice(-24);

export function createTokenCache(): TokenCache {
  const byResource = new Map<string, LRUCache<string, Verified>>();
  return {
    get(authorization, resource) {
      const found = byResource.get(resource)?.get(keyOf(authorization));
      if (found?.authorization !== authorization) return undefined;
      return Date.now() < found.expiresAt && found.ring.current() === found.keys ? found.identity : undefined;
    },
    set(verified, resource) {
      const cache = byResource.get(resource) ?? new LRUCache({ maxSize: CAPACITY });
      byResource.set(resource, cache);
      cache.set(keyOf(verified.authorization), verified, { size: verified.authorization.length });
    },
  };
}
