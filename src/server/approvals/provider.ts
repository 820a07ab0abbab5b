import { decodeJwt } from 'jose';
import * as oidc from 'openid-client';
import type { PageSettings } from '../../gate/consents/page-settings.ts';
import type { JsonObject } from '../../mcp/json.ts';

/** What the browser keeps between leaving for the provider and coming back. */
export interface Attempt {
  state: string;
  nonce: string;
  verifier: string;
}

export interface Provider {
  /** Where to send the browser. With `afresh`, the provider is asked to ignore its own session. */
  begin(afresh: boolean): Promise<{ url: string; attempt: Attempt }>;
  /** The person's claims, given the query that the browser came back with. */
  finish(query: string, attempt: Attempt): Promise<JsonObject>;
}

const TIMEOUT_SECONDS = 10;

/** The claims of an access token, if it is this issuer's JWT. It came straight from the issuer, as the ID token did. */
function claimsOf(accessToken: string, issuer: string): JsonObject | undefined {
  try {
    const claims = decodeJwt(accessToken);
    return claims.iss === issuer ? claims : undefined;
  } catch {
    return undefined;
  }
}

/** An OpenID provider, by the authorization code flow with PKCE. */
export async function discoverProvider(settings: PageSettings, callback: string): Promise<Provider> {
  const { issuer } = settings;
  const client = await oidc.discovery(new URL(issuer), settings.clientId, settings.clientSecret, undefined, {
    timeout: TIMEOUT_SECONDS,
    // The configuration admits an http:// issuer only on loopback.
    execute: issuer.startsWith('http:') ? [oidc.allowInsecureRequests] : [],
  });

  /** Providers refuse this for a token that is meant for an API, and then the ID token is all there is. */
  const userInfo = (accessToken: string, subject: string) =>
    oidc.fetchUserInfo(client, accessToken, subject).catch(() => undefined);

  return {
    async begin(afresh) {
      const attempt = { state: oidc.randomState(), nonce: oidc.randomNonce(), verifier: oidc.randomPKCECodeVerifier() };
      const url = oidc.buildAuthorizationUrl(client, {
        ...settings.parameters,
        ...(afresh && { prompt: 'login' }),
        redirect_uri: callback,
        scope: [...new Set(['openid', ...settings.scopes])].join(' '),
        state: attempt.state,
        nonce: attempt.nonce,
        code_challenge: await oidc.calculatePKCECodeChallenge(attempt.verifier),
        code_challenge_method: 'S256',
      });
      return { url: url.href, attempt };
    },

    async finish(query, { state, nonce, verifier }) {
      const checks = { expectedState: state, expectedNonce: nonce, pkceCodeVerifier: verifier };
      // RFC 8707 names the resource in both requests.
      const resource = settings.parameters?.resource;
      const tokens = await oidc.authorizationCodeGrant(
        client,
        new URL(query, callback),
        checks,
        resource ? { resource } : {},
      );
      // Expecting a nonce makes the ID token required.
      const identity = tokens.claims() as oidc.IDToken;
      // Calls are made with access tokens, so those have the last word on the subject and the roles.
      const access = claimsOf(tokens.access_token, issuer) ?? (await userInfo(tokens.access_token, identity.sub));
      return { ...identity, ...access };
    },
  };
}
