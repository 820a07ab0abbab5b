import type { Socket } from 'node:net';
import { openStream } from '../load/connection.ts';
import type { Driver } from '../load/drive.ts';
import { connectClients, driveClients, echo, inConversations, MANY_CHATS } from '../load/workloads.ts';
import { format, median, spread } from '../rig/statistics.ts';
import { type Gateway, startToolgate } from '../subjects/toolgate.ts';
import type { Finding, Scenario } from './scenario.ts';

const USERS = 10_000;
const YARDSTICK_USERS = 32;
const YARDSTICK_WARM_UP_CALLS = 30_000;
const CONVERSATIONS_EACH = 10;
const READINGS = 12;
const MB = 1024 * 1024;
/** The share of the time that goes to the yardstick: a gateway that does the same work for a few users. */
const YARDSTICK_SHARE = 0.1;

/** Gives each user a session with an open stream, and stores state in each of their conversations. */
async function populate(gateway: Gateway, users: number): Promise<{ drive: Driver; streams: Socket[] }> {
  const clients = await connectClients(gateway, users, MANY_CHATS);
  const conversations = users * CONVERSATIONS_EACH;
  const streams: Socket[] = [];
  for (const { headers } of clients) streams.push(await openStream(gateway.port, headers));
  const calling = (tool: string) => driveClients(gateway, clients, echo(tool, inConversations(conversations)));
  await calling('remember')({ tasks: conversations });
  return { drive: calling('echo'), streams };
}

function findings(heapsMb: number[], shares: number[], openStreams: number): Finding[] {
  const third = READINGS / 3;
  const peak = Math.max(...heapsMb);
  const drift = median(heapsMb.slice(-third)) / median(heapsMb.slice(0, third)) - 1;
  return [
    {
      work: 'soak: heap with 100,000 conversations of 10,000 users',
      measured: `${spread(heapsMb)} MB`,
      target: { text: 'under 250 MB', met: peak < 250 },
    },
    {
      work: 'soak: heap, the last third against the first',
      measured: `${format(drift * 100, 1)}%`,
      target: { text: 'flat (under 5%)', met: drift < 0.05 },
    },
    {
      work: 'soak: streams still open',
      measured: format(openStreams),
      target: { text: format(USERS), met: openStreams === USERS },
    },
    {
      work: `soak: throughput against a gateway with ${YARDSTICK_USERS} users`,
      measured: `${spread(shares)} %`,
      target: { text: '80%', met: median(shares) >= 80 },
    },
  ];
}

export const soak: Scenario = {
  runs: [],
  async judge(_medians, { soakMinutes }) {
    const [gateway, unburdened] = [await startToolgate(), await startToolgate()];
    const { drive, streams } = await populate(gateway, USERS);
    const { drive: yardstick } = await populate(unburdened, YARDSTICK_USERS);
    await yardstick({ tasks: YARDSTICK_WARM_UP_CALLS });
    const seconds = (soakMinutes * 60) / READINGS;
    const heapsMb: number[] = [];
    const shares: number[] = [];
    while (heapsMb.length < READINGS) {
      const usual = await yardstick({ seconds: seconds * YARDSTICK_SHARE });
      shares.push((100 * (await drive({ seconds })).perSecond) / usual.perSecond);
      heapsMb.push((await gateway.heapBytes()) / MB);
      console.error(`Soak reading ${heapsMb.length} of ${READINGS}: ${format(Number(heapsMb.at(-1)))} MB`);
    }
    const openStreams = streams.filter((stream) => !stream.destroyed).length;
    await Promise.all([gateway.stop(), unburdened.stop()]);
    return findings(heapsMb, shares, openStreams);
  },
};
