import type { ContentfulStatusCode } from 'hono/utils/http-status';

export interface Wording {
  status: ContentfulStatusCode;
  title: string;
  text: string;
}

/** Every page that only says something. */
const NOTICES = {
  off: { status: 404, title: 'No approvals here', text: 'This gateway is not set up to ask people on a page.' },
  absent: {
    status: 404,
    title: 'Nothing here for you',
    text: 'This request has been used, has expired or been answered by someone else, or is not for this account.',
  },
  overtaken: {
    status: 409,
    title: 'Your answer was not recorded',
    text: 'The request changed, expired or was answered after you opened it.',
  },
  staleForm: {
    status: 403,
    title: 'Your answer was not recorded',
    text: 'Your sign-in has ended, or the answer did not come from this page. Open it again.',
  },
  oversized: { status: 413, title: 'Your answer was not recorded', text: 'A form holds at most 64 KiB.' },
  signInFailed: {
    status: 400,
    title: 'Sign-in did not finish',
    text: 'It was cancelled or refused, took too long, or began in another browser. Open your link again.',
  },
  cannotSignIn: {
    status: 502,
    title: 'Sign-in cannot start',
    text: 'The identity provider could not be reached, or offers no OpenID Connect sign-in. The call has not been made. Try again shortly, or ask whoever runs this gateway to check "approvals" in its configuration.',
  },
  signedOut: { status: 200, title: 'Signed out', text: 'You can close this page.' },
  broken: { status: 503, title: 'Something went wrong', text: 'The gateway cannot do this now. Try again shortly.' },
} satisfies Record<string, Wording>;

/** Ends a request with one of those pages. A `cause` is logged. */
export class Notice extends Error {
  readonly wording: Wording;

  constructor(name: keyof typeof NOTICES, cause?: unknown) {
    super(NOTICES[name].title, { cause });
    this.wording = NOTICES[name];
  }
}
