import type { Config } from '../../config/schema.ts';

/** Where the pages sign people in. Without one there are no pages: holding a link must never be enough. */
export function signInIssuer({ auth, approvals }: Config): string | undefined {
  if (auth === 'none' || !approvals) return undefined;
  return approvals.issuer ?? auth[0]?.issuer;
}
