import type { JWTPayload } from 'jose';
import type { JwtConfig } from '../../config/credentials.ts';
import type { Identity } from '../../identity/types.ts';
import type { Signer } from './signer.ts';
import type { TokenSource } from './token-keeper.ts';
import { compileUserValues } from './user-values.ts';

/** A token in which the gateway vouches for the user. Its own requests name itself; anonymous callers get none. */
export function gatewayJwt(config: JwtConfig, url: string, publicUrl: string, signer: Signer): TokenSource {
  const furtherClaims = compileUserValues('claim', config.claims ?? {});

  const claimsOf = ({ user, issuer }: Identity): JWTPayload => ({
    sub: user.id,
    // RFC 9493. Two issuers may use the same subject for different people.
    sub_id: { format: 'iss_sub', iss: issuer || publicUrl, sub: user.id },
    roles: user.roles,
    scope: user.scopes.join(' ') || undefined,
    ...Object.fromEntries(furtherClaims(user)),
  });

  return {
    perUser: true,
    keyOf(identity) {
      if (!identity) return 'gateway';
      return identity.user.anonymous ? undefined : (identity.token ?? identity.key);
    },
    async issue(identity) {
      const expiresAt = Math.min(Date.now() + config.lifetime, identity?.expiresAt ?? Number.POSITIVE_INFINITY);
      const exp = Math.floor(expiresAt / 1000);
      const subject = identity ? claimsOf(identity) : { sub: publicUrl, roles: [] };
      const token = await signer.sign({ ...subject, iss: publicUrl, aud: config.audience ?? url, exp });
      return { token, lifetimeMs: exp * 1000 - Date.now() };
    },
  };
}
