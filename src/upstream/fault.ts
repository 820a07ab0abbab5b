import type { Failure } from './types.ts';

interface Particulars {
  /** For operators only: it may name an address or quote the upstream. */
  cause?: unknown;
  /** If the upstream answered at all: the HTTP status, or 200 where the trouble lies in the message. */
  status?: number;
  /** The upstream seems no longer to know this session or protocol version. With `not_sent`, that is certain. */
  gone?: boolean;
  /** The upstream's message was past a limit, so reading it again would not help. */
  pastLimit?: boolean;
  /** The upstream said nothing for too long. */
  silent?: boolean;
}

/** Why a request got no answer. The message is safe to show to a client. */
export class Fault extends Error {
  readonly failure: Failure['failure'];
  readonly status: number | undefined;
  readonly gone: boolean | undefined;
  readonly pastLimit: boolean | undefined;
  readonly silent: boolean | undefined;

  constructor(
    failure: Failure['failure'],
    message: string,
    { cause, status, gone, pastLimit, silent }: Particulars = {},
  ) {
    super(message, { cause });
    this.failure = failure;
    this.status = status;
    this.gone = gone;
    this.pastLimit = pastLimit;
    this.silent = silent;
  }
}

/** The message and its causes, for logs and the console. */
export function explain(error: unknown): string {
  if (!(error instanceof Error)) return String(error).slice(0, 300);
  const message = error.message || String((error as NodeJS.ErrnoException).code);
  return error.cause === undefined ? message : `${message}: ${explain(error.cause)}`;
}

export const tooLarge = (limit: number): Fault =>
  new Fault('unknown', `The upstream sent a message of more than ${limit} bytes (limits.upstreamMessage)`, {
    pastLimit: true,
  });
