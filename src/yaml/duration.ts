import { z } from 'zod';

const MILLISECONDS = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };
const DURATION = /^(\d+(?:\.\d+)?)(ms|s|m|h|d)$/;
const ADVICE = 'Write a duration such as 500ms, 30s, 15m, 2h or 7d';

/** `15m` and the like, read as milliseconds. */
export const duration = z
  .string(ADVICE)
  .regex(DURATION, ADVICE)
  .transform((text) => {
    const [, amount, unit] = DURATION.exec(text) ?? [];
    return Math.round(Number(amount) * MILLISECONDS[unit as keyof typeof MILLISECONDS]);
  });
