import { timingSafeEqual } from 'node:crypto';
import { digest } from '../../store/records.ts';

/** Whether an `Authorization` header holds the admin token. With none configured, none does. */
export function holdsAdminToken(authorization: string | undefined, token: string | undefined): boolean {
  const given = /^Bearer +(\S+)$/i.exec(authorization ?? '')?.[1];
  if (given === undefined || token === undefined) return false;
  return timingSafeEqual(Buffer.from(digest(given)), Buffer.from(digest(token)));
}
