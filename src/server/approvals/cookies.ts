import { randomBytes } from 'node:crypto';
import type { Context } from 'hono';
import { deleteCookie, getSignedCookie, setSignedCookie } from 'hono/cookie';
import { sharedSecret } from '../../store/records.ts';
import type { Store } from '../../store/store.ts';

export interface Cookies {
  get(c: Context, name: string): Promise<string | undefined>;
  set(c: Context, name: string, value: string, lifetimeMs: number): Promise<void>;
  clear(c: Context, name: string): void;
}

export const randomToken = (): string => randomBytes(32).toString('base64url');

/** Signed cookies that every replica can read, and no script can. */
export function createCookies(store: Store, publicUrl: string): Cookies {
  const secret = sharedSecret(store, 'approval-cookies', randomToken);
  // With __Host-, a neighbouring subdomain cannot plant one. It needs HTTPS.
  const prefix = publicUrl.startsWith('https:') ? 'host' : undefined;
  // Not Strict: the browser arrives from a chat or from the provider.
  const options = { prefix, httpOnly: true, sameSite: 'Lax' } as const;

  return {
    get: async (c, name) => (await getSignedCookie(c, await secret(), name, prefix)) || undefined,
    set: async (c, name, value, lifetimeMs) =>
      setSignedCookie(c, name, value, await secret(), { ...options, maxAge: lifetimeMs / 1000 }),
    clear: (c, name) => void deleteCookie(c, name, options),
  };
}
