import type { Context } from 'hono';
import type { Config } from '../../config/schema.ts';
import { type PageSettings, pageSettings } from '../../gate/consents/page-settings.ts';
import type { Authenticator, Identity } from '../../identity/types.ts';
import { digest } from '../../store/records.ts';
import type { Store } from '../../store/store.ts';
import { createCookies } from './cookies.ts';
import { Notice } from './notices.ts';
import type { Attempt, Provider } from './provider.ts';
import { createSessions } from './sessions.ts';

const ATTEMPT_MS = 10 * 60_000;

export interface SignInOptions {
  store: Store;
  publicUrl: string;
  config(): Config;
  authenticator(): Authenticator;
}

export interface Visitor {
  identity: Identity;
  csrf: string;
}

/** Each method throws a `Notice` where it cannot go on. */
export interface SignIn {
  visitor(c: Context): Promise<Visitor | undefined>;
  /** Sends the browser to the provider. `id` names the request to come back to. */
  begin(c: Context, id: string | undefined, afresh?: boolean): Promise<Response>;
  /** Opens a session for a browser that has come back, and resolves to that `id`. */
  finish(c: Context): Promise<string | undefined>;
  end(c: Context): Promise<void>;
}

/** A cookie for each attempt, so that links can be opened in several tabs at once. */
const attemptCookie = (state: string): string => `toolgate-attempt-${digest(state)}`;

export function createSignIn({ store, publicUrl, config, authenticator }: SignInOptions): SignIn {
  const cookies = createCookies(store, publicUrl);
  const sessions = createSessions(store, cookies);
  const providers = new WeakMap<Config, Promise<Provider>>();

  function settings(current = config()): PageSettings {
    const found = pageSettings(current);
    if (!found) throw new Notice('off');
    return found;
  }

  /** Loaded and discovered on first need, and again after a failure or a reload. */
  function provider(current = config()): Promise<Provider> {
    const approvals = settings(current);
    const found =
      providers.get(current) ??
      import('./provider.ts')
        .then(({ discoverProvider }) => discoverProvider(approvals, `${publicUrl}/approvals/callback`))
        .catch((error: unknown) => {
          providers.delete(current);
          throw new Notice('cannotSignIn', error);
        });
    providers.set(current, found);
    return found;
  }

  return {
    async visitor(c) {
      const { issuer } = settings();
      const session = await sessions.find(c);
      if (session?.issuer !== issuer) return undefined;
      const identity = authenticator().identify(issuer, session.claims);
      if (identity.kind === 'rejection') throw new Notice('signInFailed', identity.description);
      return { identity, csrf: session.csrf };
    },

    async begin(c, id, afresh = false) {
      const { url, attempt } = await (await provider()).begin(afresh).catch((error: unknown) => {
        throw new Notice('cannotSignIn', error);
      });
      await cookies.set(c, attemptCookie(attempt.state), JSON.stringify({ ...attempt, id }), ATTEMPT_MS);
      return c.redirect(url);
    },

    async finish(c) {
      const current = config();
      const { issuer } = settings(current);
      const name = attemptCookie(c.req.query('state') ?? '');
      const kept = await cookies.get(c, name);
      if (!kept) throw new Notice('signInFailed');
      cookies.clear(c, name);

      const attempt = JSON.parse(kept) as Attempt & { id?: string };
      const claims = await (await provider(current)).finish(new URL(c.req.url).search, attempt).catch((error) => {
        throw new Notice('signInFailed', error);
      });
      await sessions.open(c, issuer, claims);
      return attempt.id;
    },

    end: sessions.close,
  };
}
