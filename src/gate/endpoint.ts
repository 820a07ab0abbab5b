import type { Roster } from '../common/roster.ts';
import type { Limits } from '../config/limits.ts';
import type { Lock } from '../config/lock.ts';
import type { Policy } from '../policy/index.ts';
import type { Store } from '../store/store.ts';
import type { Telemetry } from '../telemetry/types.ts';
import type { Upstream } from '../upstream/types.ts';
import type { Bus } from './bus.ts';
import type { Rounds } from './call/rounds.ts';
import type { CheckConsent } from './consents/types.ts';
import type { FactCache } from './facts.ts';
import type { StaleLists } from './list/stale-lists.ts';
import type { Quota } from './quota.ts';
import type { GateRequest, Reply } from './request.ts';
import type { Turns } from './turns.ts';
import type { ViewCache } from './view/views.ts';

/** What all endpoints share. It outlives reloads. */
export interface Services {
  store: Store;
  bus: Bus;
  telemetry: Telemetry;
  limits: Limits;
  checkConsent: CheckConsent;
  rounds: Rounds;
  turns: Turns;
  /** Questions that wait for a client's answer with no request open. */
  parked: Quota;
  facts: FactCache;
  staleLists: StaleLists;
  /** Calls that are still being followed, whether or not their clients wait. */
  running: Roster<{ abandon?(): void }>;
}

/** One revision of a policy, with what stands behind it. A forwarded call keeps the endpoint that judged it. */
export interface Endpoint {
  services: Services;
  policy: Policy;
  /** Names the policy in stored keys. */
  key: string;
  upstreams: Upstream[];
  lock?: Lock;
  views: ViewCache;
  /** Once a reload has replaced it: handles a request by what is in force now. */
  successor?: (request: GateRequest) => Promise<Reply>;
}
