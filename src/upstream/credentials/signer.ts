import type { JWK, JWTPayload } from 'jose';
import { makeSigningKey, publicKeySet, signToken } from '../../identity/signing-key.ts';
import type { JsonObject } from '../../mcp/json.ts';
import { sharedSecret } from '../../store/records.ts';
import type { Store } from '../../store/store.ts';

/** Signs the gateway's own tokens. Each method fails with `StoreUnavailable` until the key has been read once. */
export interface Signer {
  sign(claims: JWTPayload): Promise<string>;
  /** The public keys, as a JSON Web Key Set. */
  jwks(): Promise<JsonObject>;
}

/** Replicas that share a store sign with the same key. */
export function createSigner(store: Store): Signer {
  const secret = sharedSecret(store, 'upstream-jwt', async () => JSON.stringify(await makeSigningKey()));
  let known: JWK | undefined;

  // jose imports a key once per object.
  async function key(): Promise<JWK> {
    known ??= JSON.parse(await secret()) as JWK;
    return known;
  }

  return {
    sign: async (claims) => signToken(await key(), claims),
    jwks: async () => publicKeySet(await key()),
  };
}
