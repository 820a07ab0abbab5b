import { LRUCache } from 'lru-cache';
import { RE2JS } from 're2js';

const compiled = new LRUCache<string, RE2JS>({ max: 1000, memoMethod: (pattern) => RE2JS.compile(pattern) });

/** A regular expression that runs in linear time. Throws if the pattern is not RE2's syntax. */
export const compileRegex = (pattern: string): RE2JS => compiled.memo(pattern);
