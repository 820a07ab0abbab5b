import { decodeJwt } from 'jose';
import type { AuthConfig } from '../config/auth.ts';
import { digest } from '../store/records.ts';
import type { Logger } from '../telemetry/types.ts';
import { createDiscovery } from './discovery.ts';
import { type TrustedIssuer, trustIssuer } from './issuer.ts';
import { createTokenCache } from './token-cache.ts';
import type { Authenticator, Identity, Rejection } from './types.ts';
import { claimsFault, invalid, MALFORMED, verifySignature } from './verify.ts';

const BEARER = /^Bearer +(.+)$/i;
const MISSING: Rejection = { kind: 'rejection', cause: 'missing', description: 'Sign in, and send a bearer token' };

/** Everyone, under `auth: none`. */
export const LOCAL: Identity = {
  kind: 'identity',
  user: { id: 'local', roles: [], scopes: [], claims: {} },
  issuer: '',
  key: digest('', 'local'),
};

interface Options {
  folder: string;
  log: Logger;
  /** What every resource starts with. Default: its origin. */
  publicUrl?: string;
}

/** Asks an issuer nothing until its first token comes, so the gateway starts while it is down. */
export function createAuthenticator(auth: AuthConfig, { folder, log, publicUrl }: Options): Authenticator {
  if (auth === 'none') {
    return { required: false, authenticate: () => LOCAL, identify: () => LOCAL, ...createDiscovery([]) };
  }
  const issuers = new Map(
    auth.map((config) => [config.issuer, trustIssuer(config, folder, log.child({ issuer: config.issuer }))]),
  );
  const cache = createTokenCache();

  function issuerNamed(name: string): TrustedIssuer | Rejection {
    const found = issuers.get(name);
    if (found) return found;
    const nearly = issuers.has(`${name}/`) || issuers.has(name.replace(/\/$/, ''));
    return invalid(`The token's issuer ${nearly ? 'differs from auth.issuer by a final slash' : 'is not trusted'}`);
  }

  /** The claim is not verified yet: it only picks the keys that must have signed it. */
  function issuerOf(token: string): TrustedIssuer | Rejection {
    try {
      const { iss } = decodeJwt(token);
      return issuerNamed(typeof iss === 'string' ? iss : '');
    } catch {
      return MALFORMED;
    }
  }

  async function verify(authorization: string, resource: string): Promise<Identity | Rejection> {
    const token = BEARER.exec(authorization)?.[1];
    if (!token) return MISSING;
    const issuer = issuerOf(token);
    if ('cause' in issuer) return issuer;
    const signed = await verifySignature(token, issuer.ring);
    if (signed.kind === 'rejection') return signed;
    const named = claimsFault(signed.claims, resource, issuer.audience) ?? issuer.identify(signed.claims);
    if (named.kind === 'rejection') return named;

    const expiresAt = Number(signed.claims.exp) * 1000;
    const identity = cache.get(authorization, resource) ?? { ...named, token, expiresAt };
    cache.set({ authorization, identity, expiresAt, ring: issuer.ring, keys: signed.keys }, resource);
    return identity;
  }

  return {
    required: true,
    authenticate: (authorization, resource) =>
      authorization ? (cache.get(authorization, resource) ?? verify(authorization, resource)) : MISSING,
    identify(name, claims) {
      const issuer = issuerNamed(name);
      return 'cause' in issuer ? issuer : issuer.identify(claims);
    },
    ...createDiscovery(auth, publicUrl),
  };
}
