import type { Redis } from 'ioredis';
import type { Logger } from '../../telemetry/types.ts';

/** Warns of a server that can lose records. It asks INFO, because hosted services turn CONFIG off. */
export async function warnOfLosses(server: Redis, log: Logger): Promise<void> {
  const info = await server.info();
  const field = (name: string) => new RegExp(`^${name}:(\\S*)`, 'm').exec(info)?.[1];
  const policy = field('maxmemory_policy') ?? 'noeviction';
  if (policy !== 'noeviction' && field('maxmemory') !== '0') {
    log.warn(`Redis may evict conversations, limits and leases: set maxmemory-policy to noeviction, not ${policy}`);
  }
  if (field('aof_enabled') === '0') {
    log.warn('Redis loses recent state when it restarts: set appendonly to yes');
  }
}
