import { createCheck } from './check.ts';
import { createDesk, type Desk } from './desk.ts';
import { createLedger } from './ledger.ts';
import { pageSettings } from './page-settings.ts';
import { type ConsentRequest, linkTo, openApprovals } from './request.ts';
import type { CheckConsent, ConsentsOptions } from './types.ts';
import { announce } from './webhook.ts';

/** Confirmations and approvals: `check` for the gate, the rest for the pages. All throw `StoreUnavailable`. */
export interface Consents extends Desk {
  check: CheckConsent;
}

const awaitedRules = (request: ConsentRequest | undefined): string[] =>
  request ? openApprovals(request).map(({ rule }) => rule.id) : [];

export function createConsents(options: ConsentsOptions): Consents {
  const { store, config, publicUrl, telemetry } = options;

  const ledger = createLedger(store, {
    caps: () => pageSettings(config())?.pending ?? { perUser: 0, total: 0 },
    onWrite(before, after) {
      const webhook = config().approvals?.webhook;
      const announced = awaitedRules(before);
      if (!webhook || awaitedRules(after).every((rule) => announced.includes(rule))) return;
      void announce(webhook, after, linkTo(publicUrl, after), telemetry.log);
    },
  });

  return { check: createCheck(options, ledger), ...createDesk(options, ledger) };
}
