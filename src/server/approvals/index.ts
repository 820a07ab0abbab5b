import { type Context, Hono } from 'hono';
import { bodyLimit } from 'hono/body-limit';
import { timingSafeEqual } from 'hono/utils/buffer';
import type { Consents } from '../../gate/consents/index.ts';
import type { Logger } from '../../telemetry/types.ts';
import { Notice } from './notices.ts';
import { createSignIn, type SignInOptions, type Visitor } from './sign-in.ts';
import { type Frame, noticePage, SECURITY_HEADERS } from './views/layout.ts';
import { listPage } from './views/list.ts';
import { requestPage } from './views/request.ts';

const FORM_BYTES = 64 * 1024;

/** An id is all that a link decides about where a browser goes next, so there is no open redirect. */
const REQUEST = '/:id{[0-9a-f]{32}}';

interface ApprovalPagesOptions extends SignInOptions {
  consents: Consents;
  log: Logger;
}

type Env = { Variables: { visitor?: Visitor } };

/** A library's error may carry the provider's whole response, tokens included, so only its words are logged. */
function describe(cause: unknown): string {
  if (!(cause instanceof Error)) return String(cause);
  return 'error' in cause ? `${cause.message}: ${cause.error}` : cause.message;
}

/** The pages where people confirm and approve calls, to be mounted at `/approvals`. */
export function approvalPages(options: ApprovalPagesOptions): Hono<Env> {
  const { consents, log } = options;
  const home = `${options.publicUrl}/approvals`;
  const signIn = createSignIn(options);
  const addressOf = (id: string | undefined) => (id ? `${home}/${id}` : home);
  const frameOf = (c: Context<Env>): Frame => ({ home, here: addressOf(c.req.param('id')), visitor: c.var.visitor });

  async function visitorOf(c: Context<Env>): Promise<Visitor | undefined> {
    c.set('visitor', await signIn.visitor(c));
    return c.var.visitor;
  }

  /** The fields of a form that this visitor sent from one of these pages. */
  async function postedForm(c: Context<Env>): Promise<{ visitor: Visitor; form: URLSearchParams }> {
    const visitor = await visitorOf(c);
    const form = new URLSearchParams(await c.req.text());
    if (!visitor || !(await timingSafeEqual(visitor.csrf, form.get('csrf') ?? ''))) throw new Notice('staleForm');
    return { visitor, form };
  }

  function notify(c: Context<Env>, { wording }: Notice, next?: { url: string; label: string }) {
    return c.html(noticePage(frameOf(c), wording, next), wording.status);
  }

  const app = new Hono<Env>();

  app.use(async (c, next) => {
    for (const [name, value] of Object.entries(SECURITY_HEADERS)) c.header(name, value);
    await next();
  });
  app.use(bodyLimit({ maxSize: FORM_BYTES, onError: (c) => notify(c, new Notice('oversized')) }));

  app.get('/', async (c) => {
    const visitor = await visitorOf(c);
    if (!visitor) return signIn.begin(c, undefined);
    return c.html(await listPage(frameOf(c), consents.waitingFor(visitor.identity)));
  });

  app.get(REQUEST, async (c) => {
    const visitor = await visitorOf(c);
    if (!visitor) return signIn.begin(c, c.req.param('id'));
    const viewing = await consents.view(c.req.param('id'), visitor.identity);
    return viewing ? c.html(requestPage(frameOf(c), viewing, visitor)) : notify(c, new Notice('absent'));
  });

  app.post(REQUEST, async (c) => {
    const { visitor, form } = await postedForm(c);
    const id = c.req.param('id');
    const answer = form.get('answer');
    if (answer !== 'yes' && answer !== 'no') throw new Notice('staleForm');
    const recorded = await consents.answer(id, visitor.identity, form.getAll('question'), answer === 'yes');
    if (!recorded) throw new Notice('overtaken');
    return c.redirect(addressOf(id), 303);
  });

  app.get('/callback', async (c) => c.redirect(addressOf(await signIn.finish(c)), 303));

  for (const page of ['', REQUEST]) {
    app.get(`${page}/sign-in`, (c) => signIn.begin(c, c.req.param('id'), true));

    app.post(`${page}/sign-out`, async (c) => {
      if (await signIn.visitor(c)) await postedForm(c);
      await signIn.end(c);
      c.set('visitor', undefined);
      return notify(c, new Notice('signedOut'), { url: `${frameOf(c).here}/sign-in`, label: 'Sign in again' });
    });
  }

  app.all('*', (c) => notify(c, new Notice('absent')));

  app.onError((error, c) => {
    const notice = error instanceof Notice ? error : new Notice('broken', error);
    if (notice.cause) log.warn({ cause: describe(notice.cause) }, `Approval pages: ${notice.message}`);
    return notify(c, notice, c.req.method === 'POST' ? { url: frameOf(c).here, label: 'Open it again' } : undefined);
  });

  return app;
}
