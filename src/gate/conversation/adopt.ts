import { randomUUID } from 'node:crypto';
import { ANONYMOUS } from '../../identity/types.ts';
import type { Endpoint } from '../endpoint.ts';
import { type Place, placeOf } from './locate.ts';
import { amend } from './memory.ts';

/** Nobody listens on this scope, so what an upstream says after a sign-in cannot reach an anonymous stream. */
export const anonymousLineage = (place: Place): string => `anonymous:${place.scope}`;

/**
 * Gives a signed-in user the anonymous conversation with the same id, upstream sessions included, unless someone has
 * adopted it before. The two records cannot change together, so each step can be repeated after a crash.
 */
export async function adopt(endpoint: Endpoint, place: Place): Promise<void> {
  const anonymous = placeOf(endpoint, ANONYMOUS.key, place.conversation);
  const touched = Date.now();

  const claimed = await amend(endpoint, anonymous, (record) => {
    if (record?.adopted) return record;
    const handed = { ...record, lineage: anonymousLineage(anonymous) };
    return { touched, lineage: randomUUID(), adopted: { by: place.scope, handed } };
  });
  const handed = claimed?.adopted?.by === place.scope ? claimed.adopted.handed : undefined;

  await amend(endpoint, place, (record) => record ?? { ...handed, touched });
  if (handed) await amend(endpoint, anonymous, (record) => record && { ...record, adopted: { by: place.scope } });
}
