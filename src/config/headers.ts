import { z } from 'zod';

/** Fixed HTTP headers for the gateway's own requests. */
export const headers = z.record(
  z.string().regex(/^[\w!#$%&'*+.^`|~-]+$/, 'This is not a valid header name'),
  z.string().regex(/^[\t\x20-\x7e]*$/, 'A header holds one line of ASCII text'),
);
