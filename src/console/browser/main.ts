import type { Overview } from '../reports.ts';
import { read, token, Unauthorised } from './api.ts';
import { fill } from './dom.ts';
import { followDecisions } from './feed.ts';
import { createShell } from './shell.ts';
import { askForToken } from './sign-in.ts';

const POLL_MS = 2000;

const shell = createShell();
let following: AbortController | undefined;

/** A browser has few connections to one host, so a tab that nobody sees gives its stream up. */
function followWhileSeen(): void {
  following?.abort();
  following = new AbortController();
  if (!document.hidden && shell.element.isConnected) void followDecisions(following.signal);
}

function show(overview: Overview): void {
  shell.update(overview);
  if (shell.element.isConnected) return;
  fill(document.body, shell.element);
  followWhileSeen();
}

async function poll(): Promise<void> {
  try {
    if (!document.hidden || !shell.element.isConnected) show(await read('overview'));
  } catch (error) {
    if (error instanceof Unauthorised) {
      following?.abort();
      token.set(await askForToken(token.get() !== null));
      return poll();
    }
    shell.lostContact((error as Error).message);
  }
  setTimeout(poll, POLL_MS);
}

document.addEventListener('visibilitychange', followWhileSeen);
void poll();
