import { within } from '../../common/within.ts';
import type { Connection } from '../eras/types.ts';
import { Fault } from '../fault.ts';

/** How long `server/discover` has before the older handshakes are tried beside it, by what became of the last one. */
const HEAD_START_MS = { unknown: 2000, ignored: 0, slow: 8000 };

interface Options {
  /** Takes an older connection that lost the race. */
  end(connection: Connection): unknown;
  /** Takes one that won it, against a server that was merely slow. */
  regret(connection: Connection): void;
}

/** `discovery` resolves to a `Fault` if the server does not speak 2026-07-28. */
type Probe = (discovery: Promise<Connection | Fault>, openOlder: () => Promise<Connection>) => Promise<Connection>;

/** Some 2025-era HTTP servers never answer a method that they do not know, so they are not waited for. */
export function createProbe({ end, regret }: Options): Probe {
  let last: keyof typeof HEAD_START_MS = 'unknown';

  return async (discovery, openOlder) => {
    const early = await within(HEAD_START_MS[last], discovery);
    if (early) return early instanceof Fault ? openOlder() : early;

    const older = openOlder();
    const newest = discovery
      .catch((fault: Fault) => fault)
      .then((found) => {
        last = found instanceof Error ? (found.silent ? 'ignored' : 'unknown') : 'slow';
        return found instanceof Error ? older : found;
      });
    const first = await Promise.any([newest, older]).catch(() => older);
    void Promise.all([newest, older]).then(
      ([best, fallback]) => best !== fallback && (first === best ? end(fallback) : regret(fallback)),
      () => undefined,
    );
    return first;
  };
}
