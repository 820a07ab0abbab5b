import { LRUCache } from 'lru-cache';
import type { Identity } from './types.ts';

/** Per endpoint, in characters of token: about 30,000 tokens of the usual size. */
const CAPACITY = 2 ** 25;

export interface Verified {
  authorization: string;
  identity: Identity;
  /** When it must be verified again. */
  until: number;
  /** Whether the issuer's keys have changed since it was verified. */
  outdated?(): boolean;
}

export interface TokenCache {
  get(authorization: string, resource: string): Identity | undefined;
  set(verified: Verified, resource: string): void;
}

export function createTokenCache(): TokenCache {
  const byResource = new Map<string, LRUCache<string, Verified>>();
  return {
    get(authorization, resource) {
      const found = byResource.get(resource)?.get(authorization);
      return found && Date.now() < found.until && !found.outdated?.() ? found.identity : undefined;
    },
    set(verified, resource) {
      const cache = byResource.get(resource) ?? new LRUCache({ maxSize: CAPACITY });
      byResource.set(resource, cache);
      cache.set(verified.authorization, verified, { size: verified.authorization.length });
    },
  };
}
