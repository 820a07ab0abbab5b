import { type ApprovalsConfig, DEFAULT_APPROVALS } from '../../config/approvals.ts';
import type { Config } from '../../config/schema.ts';

export type PageSettings = ApprovalsConfig & { issuer: string };

/** `approvals`, with its defaults. Where nobody can sign in there are no pages: holding a link must never be enough. */
export function pageSettings({ auth, approvals = DEFAULT_APPROVALS }: Config): PageSettings | undefined {
  const issuer = auth === 'none' ? undefined : (approvals.issuer ?? auth[0]?.issuer);
  return issuer === undefined ? undefined : { ...approvals, issuer };
}
