import { request as send } from 'node:http';
import { text } from 'node:stream/consumers';
import { listen } from '../../src/demo/servers/listen.ts';
import type { Fleet } from './fleet.ts';

/**
 * The least sticky of load balancers: calls go to the second replica; answers, retries and cancellations to the third;
 * and the rest, with sessions and their streams, to the first.
 */
export async function startBalancer({ replicas }: Fleet) {
  const seen = { followUps: 0, streams: 0 };
  const server = await listen(async (request, response) => {
    const body = await text(request);
    const { method, params, result } = JSON.parse(body || '{}');
    const isFollowUp = Boolean(result || params?.requestState || method === 'notifications/cancelled');
    if (isFollowUp) seen.followUps++;
    const { url } = replicas[isFollowUp ? 2 : method === 'tools/call' ? 1 : 0];
    const headers = { ...request.headers, host: new URL(url).host };
    const onward = send(url, { method: request.method, headers, agent: false }, (answer) => {
      if (request.method === 'GET' && answer.statusCode === 200) seen.streams++;
      answer.pipe(response.writeHead(answer.statusCode ?? 502, answer.headers));
    });
    response.on('close', () => onward.destroy());
    onward.on('error', () => response.destroy()).end(body);
  });
  return { ...server, seen };
}
