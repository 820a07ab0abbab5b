import type { Context } from 'hono';
import type { JsonObject } from '../../mcp/json.ts';
import { digest, load, take, update } from '../../store/records.ts';
import type { Key, Store } from '../../store/store.ts';
import { type Cookies, randomToken } from './cookies.ts';

const COOKIE = 'toolgate-session';

/** Short, since roles are as of the sign-in. The provider's own session makes the next one silent. */
const LIFETIME_MS = 15 * 60_000;

/** It is kept in the store because claims, with their lists of groups, outgrow a cookie. */
export interface Session {
  issuer: string;
  claims: JsonObject;
  /** Every form carries it, and another site cannot know it. */
  csrf: string;
}

export interface Sessions {
  open(c: Context, issuer: string, claims: JsonObject): Promise<void>;
  find(c: Context): Promise<Session | undefined>;
  close(c: Context): Promise<void>;
}

const keyOf = (token: string): Key => ({ partition: `sign-in:${digest(token)}`, name: 'session' });

export function createSessions(store: Store, cookies: Cookies): Sessions {
  return {
    async open(c, issuer, claims) {
      const token = randomToken();
      await update<Session>(store, keyOf(token), LIFETIME_MS, () => ({ issuer, claims, csrf: randomToken() }));
      await cookies.set(c, COOKIE, token, LIFETIME_MS);
    },

    async find(c) {
      const token = await cookies.get(c, COOKIE);
      return token ? load<Session>(store, keyOf(token)) : undefined;
    },

    async close(c) {
      const token = await cookies.get(c, COOKIE);
      if (token) await take(store, keyOf(token));
      cookies.clear(c, COOKIE);
    },
  };
}
